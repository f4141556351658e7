import { Graph, layout } from "@dagrejs/dagre";

export const TASK = { width: 200, height: 72 };
export const CELL = 18;
const STAGE = { padding: 10, header: 30 };
const GAP = { along: 56, across: 22 };

// Dagre takes seconds for a thousand tasks, and nobody can read so many boxes.
const MOST_FOR_DAGRE = { tasks: 80, width: 12 };
const MOST_SIDE_BY_SIDE = 6;
const MOST_EDGES = 3000;

/** `origin` is the task that called it, or that it undoes. */
export type Structure = [
  id: string,
  needs: string[],
  origin?: [id: string, label: string] | null,
][];

/** One task, or a stage: the many tasks that lie at the same depth. */
export interface Box {
  id: string;
  tasks: string[];
  x: number;
  y: number;
  width: number;
  height: number;
}

type Arrow = [from: string, to: string, label?: string];

export interface Drawing {
  boxes: Box[];
  arrows: Arrow[];
}

export function draw(structure: Structure, isNarrow: boolean) {
  const known = new Set(structure.map(([id]) => id));
  const arrows = structure
    .flatMap(([id, needs, origin]): Arrow[] => [
      ...needs.filter((need) => need !== origin?.[0]).map((need): Arrow => [need, id]),
      ...(origin ? [[origin[0], id, origin[1]] as Arrow] : []),
    ])
    .filter(([from]) => known.has(from));
  const byDepth = levels([...known], arrows);
  const widest = Math.max(...byDepth.map((level) => level.length));
  const downwards = isNarrow && byDepth.length >= Math.min(widest, MOST_SIDE_BY_SIDE);
  const isSmall = known.size <= MOST_FOR_DAGRE.tasks && widest <= MOST_FOR_DAGRE.width;
  const drawing = isSmall
    ? byDagre([...known], arrows, downwards)
    : inStages(byDepth, arrows, downwards);
  return { ...drawing, downwards };
}

function byDagre(ids: string[], arrows: Drawing["arrows"], downwards: boolean): Drawing {
  const graph = new Graph();
  graph.setGraph({ rankdir: downwards ? "TB" : "LR", ranksep: GAP.along, nodesep: GAP.across });
  const boxes = ids.map((id) => ({ id: boxId(id), tasks: [id], x: 0, y: 0, ...TASK }));
  const between = arrows.map(([from, to, label]): Arrow => [boxId(from), boxId(to), label]);
  for (const box of boxes) graph.setNode(box.id, box);
  for (const [from, to] of between) graph.setEdge(from, to, {});
  layout(graph);
  return { boxes, arrows: between };
}

// The prefix keeps an id such as `constructor` from meaning anything to a library.
export const boxId = (task: string) => `task:${task}`;

function inStages(byDepth: string[][], arrows: Drawing["arrows"], downwards: boolean): Drawing {
  const boxes: Box[] = [];
  const [along, across] = downwards
    ? (["height", "width"] as const)
    : (["width", "height"] as const);
  let reached = 0;
  for (const [depth, tasks] of byDepth.entries()) {
    const level =
      tasks.length > MOST_SIDE_BY_SIDE
        ? [{ id: `stage:${depth}`, tasks, ...stageSize(tasks.length) }]
        : tasks.map((id) => ({ id: boxId(id), tasks: [id], ...TASK }));
    const length = level[0]![along];
    level.forEach((box, place) => {
      const a = reached + length / 2;
      const b = (place - (level.length - 1) / 2) * (box[across] + GAP.across);
      boxes.push({ ...box, x: downwards ? b : a, y: downwards ? a : b });
    });
    reached += length + GAP.along;
  }
  const boxOf = new Map(boxes.flatMap((box) => box.tasks.map((task) => [task, box.id])));
  const between = new Map(
    arrows.map(([from, to, label]) => {
      const arrow: Arrow = [boxOf.get(from)!, boxOf.get(to)!, label];
      return [`${arrow[0]} ${arrow[1]}`, arrow];
    }),
  );
  return { boxes, arrows: [...between.values()].slice(0, MOST_EDGES) };
}

function levels(ids: string[], arrows: Drawing["arrows"]) {
  const dependents = Map.groupBy(arrows, ([from]) => from);
  const unmet = new Map<string, number>();
  for (const [, to] of arrows) unmet.set(to, (unmet.get(to) ?? 0) + 1);
  const found: string[][] = [];
  for (let level = ids.filter((id) => !unmet.has(id)); level.length;) {
    found.push(level);
    level = level
      .flatMap((id) => dependents.get(id) ?? [])
      .map(([, to]) => to)
      .filter((to) => unmet.set(to, unmet.get(to)! - 1).get(to) === 0);
  }
  return found;
}

function stageSize(tasks: number) {
  const columns = Math.max(9, Math.ceil(Math.sqrt(tasks * 0.7)));
  return {
    width: columns * CELL + 2 * STAGE.padding,
    height: Math.ceil(tasks / columns) * CELL + STAGE.header + 2 * STAGE.padding,
  };
}
