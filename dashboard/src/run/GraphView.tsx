import {
  Background,
  Controls,
  Handle,
  MarkerType,
  type Node,
  type NodeProps,
  Position,
  ReactFlow,
  useReactFlow,
} from "@xyflow/react";
import "@xyflow/react/style.css";
import { History, Wrench } from "lucide-react";
import {
  createContext,
  type RefObject,
  use,
  useEffect,
  useEffectEvent,
  useMemo,
  useRef,
  useState,
} from "react";

import { useChoices } from "../address";
import type { Task } from "../api/client";
import { count } from "../format";
import { lookOf, nameOf, shownState, StateIcon } from "../parts/State";
import { type Box, draw, type Structure } from "./layout";
import type { Light } from "./light";

const FIT = { padding: "20px" as const, maxZoom: 1.1, minZoom: 0.05 };
const READABLE_ZOOM = 0.5;
const FOCUS_ZOOM = 0.8;
const MARGIN = 20;
const MOST_UNSEEN_BOXES = 200;
const NODE_TYPES = { box: BoxNode };
const ARROW = { markerEnd: { type: MarkerType.ArrowClosed }, focusable: false };

interface Scene {
  tasks: Map<string, Task>;
  lights: Map<string, Light>;
  chosen?: string;
  choose: (task: string) => void;
  downwards: boolean;
}

const SceneContext = createContext<Scene>(null!);

export function GraphView({ tasks, lights }: Pick<Scene, "tasks" | "lights">) {
  const choices = useChoices();
  const [isNarrow] = useState(() => matchMedia("(max-width: 700px)").matches);
  // As text, so that the graph is laid out again only when its shape changes.
  const structure = JSON.stringify(
    [...tasks.values()].map((task) => [task.id, task.needs, originOf(task)]),
  );
  const { nodes, edges, downwards } = useMemo(() => {
    const { boxes, arrows, downwards } = draw(JSON.parse(structure) as Structure, isNarrow);
    return {
      downwards,
      nodes: boxes.map((box) => ({
        id: box.id,
        type: "box",
        data: { box },
        position: { x: box.x - box.width / 2, y: box.y - box.height / 2 },
        width: box.width,
        height: box.height,
      })),
      edges: arrows.map(([source, target, label]) => ({
        id: `${source} ${target}`,
        source,
        target,
        label,
        className: label && "beside",
      })),
    };
  }, [structure, isNarrow]);
  const isMoved = useRef(false);
  const leaveView = () => void (isMoved.current = true);
  const focus =
    choices.get("task") ??
    [...tasks.values()].find((task) => !["verified", "waiting", "skipped"].includes(task.state))
      ?.id ??
    tasks.keys().next().value;
  const choose = (task: string) => choices.set({ task });
  return (
    <div className="graph" data-dimmed={choices.get("light") !== undefined}>
      <SceneContext value={{ tasks, lights, chosen: choices.get("task"), choose, downwards }}>
        <ReactFlow
          nodes={nodes}
          edges={edges}
          nodeTypes={NODE_TYPES}
          defaultEdgeOptions={ARROW}
          onlyRenderVisibleElements={nodes.length > MOST_UNSEEN_BOXES}
          nodesDraggable={false}
          nodesConnectable={false}
          nodesFocusable={false}
          edgesFocusable={false}
          elementsSelectable={false}
          panActivationKeyCode={null}
          minZoom={0.05}
          onMoveStart={(event) => event && leaveView()}
          aria-label="The task graph"
        >
          <Background />
          <Controls
            showInteractive={false}
            fitViewOptions={FIT}
            onZoomIn={leaveView}
            onZoomOut={leaveView}
          />
          <Refit shape={nodes} focus={focus} isMoved={isMoved} />
        </ReactFlow>
      </SceneContext>
    </div>
  );
}

function originOf({ parent, undoes }: Task) {
  return undoes ? [undoes, "undo"] : parent && [parent, "calls"];
}

/**
 * Shows the whole graph when its shape or its room changes, or the part around `focus` if the whole
 * would be too small to read. Once somebody has moved the view, it stays theirs.
 */
function Refit(props: {
  shape: Node<{ box: Box }>[];
  focus: string | undefined;
  isMoved: RefObject<boolean>;
}) {
  const flow = useReactFlow();
  const room = useRef<HTMLDivElement>(null);
  const fit = useEffectEvent(async () => {
    if (props.isMoved.current) return;
    await flow.fitView(FIT);
    const node = props.shape.find(({ data }) => data.box.tasks.includes(props.focus ?? ""));
    if (!node || flow.getZoom() >= READABLE_ZOOM) return;
    const { clientWidth, clientHeight } = room.current!.closest(".graph")!;
    const [part, whole] = [node.data.box, flow.getNodesBounds(props.shape)];
    await flow.setViewport({
      zoom: FOCUS_ZOOM,
      x: offsetFor(part.x, whole.x, whole.width, clientWidth),
      y: offsetFor(part.y, whole.y, whole.height, clientHeight),
    });
  });
  useEffect(() => {
    const observer = new ResizeObserver(() => requestAnimationFrame(() => void fit()));
    observer.observe(room.current!);
    return () => observer.disconnect();
  }, [props.shape, props.focus]);
  return <div ref={room} />;
}

/** Along one axis: puts `middle` in the middle, but shows no emptiness beyond the graph's ends. */
function offsetFor(middle: number, start: number, length: number, room: number) {
  const atStart = MARGIN - start * FOCUS_ZOOM;
  const atEnd = room - MARGIN - (start + length) * FOCUS_ZOOM;
  if (atEnd > atStart) return (atStart + atEnd) / 2;
  return Math.min(atStart, Math.max(atEnd, room / 2 - middle * FOCUS_ZOOM));
}

function BoxNode({ data: { box } }: NodeProps<Node<{ box: Box }>>) {
  const { tasks, downwards } = use(SceneContext);
  const members = box.tasks.flatMap((id) => tasks.get(id) ?? []);
  return (
    <>
      <Handle type="target" position={downwards ? Position.Top : Position.Left} />
      {box.tasks.length > 1 ? (
        <Stage tasks={members} />
      ) : (
        members[0] && <TaskBox task={members[0]} />
      )}
      <Handle type="source" position={downwards ? Position.Bottom : Position.Right} />
    </>
  );
}

/** Why it was skipped, or what it waits for. */
const reasonOf = ({ state, reason }: Task) =>
  (state === "skipped" || state === "suspended") && reason;

function labelOf(task: Task, { lights }: Scene) {
  const marks = [
    nameOf(shownState(task)),
    task.repair && "repair",
    task.stale && "stale",
    lights.get(task.id),
    reasonOf(task),
  ];
  return `${task.title}: ${marks.filter(Boolean).join(", ")}`;
}

function buttonFor(task: Task, scene: Scene) {
  const { lights, chosen, choose } = scene;
  return {
    title: labelOf(task, scene),
    "aria-pressed": task.id === chosen,
    "data-task": task.id,
    "data-state": task.state,
    "data-light": lights.get(task.id),
    "data-stale": task.stale || undefined,
    "data-repair": task.repair,
    onClick: () => choose(task.id),
  };
}

function TaskBox({ task }: { task: Task }) {
  const scene = use(SceneContext);
  const light = scene.lights.get(task.id);
  const attempts = task.attempts?.length ?? 0;
  return (
    <button className={`task ${lookOf(shownState(task)).tone}`} {...buttonFor(task, scene)}>
      <span className="name">{task.title}</span>
      <span className="marks">
        <StateIcon state={task.state} /> {nameOf(shownState(task))}
        {task.repair && (
          <span className="muted">
            <Wrench /> {task.excused ? "withdrawn" : "repair"}
          </span>
        )}
        {task.stale && (
          <span className="muted">
            <History /> stale
          </span>
        )}
        {attempts > 1 && <span className="muted">· attempt {attempts}</span>}
      </span>
      {reasonOf(task) && <span className="reason">{reasonOf(task)}</span>}
      {light && <span className="light">{light}</span>}
    </button>
  );
}

/** Its cells are out of the tab order. The list of tasks is the way to them by keyboard. */
function Stage({ tasks }: { tasks: Task[] }) {
  const scene = use(SceneContext);
  const verified = tasks.filter((task) => task.state === "verified").length;
  return (
    <div className="stage">
      <strong>
        {count(verified)} of {count(tasks.length)} verified
      </strong>
      <div>
        {tasks.map((task) => {
          const { tone, glyph } = lookOf(shownState(task));
          return (
            <button
              key={task.id}
              tabIndex={-1}
              aria-label={labelOf(task, scene)}
              className={`cell ${tone}`}
              {...buttonFor(task, scene)}
            >
              {glyph}
            </button>
          );
        })}
      </div>
    </div>
  );
}
