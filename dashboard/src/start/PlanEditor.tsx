import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { yaml } from "@codemirror/lang-yaml";
import { HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { setDiagnostics } from "@codemirror/lint";
import {
  EditorView,
  highlightSpecialChars,
  keymap,
  lineNumbers,
  placeholder,
} from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { type Ref, useEffect, useEffectEvent, useImperativeHandle, useRef } from "react";

import type { PlanFault } from "../api/client";

const EXAMPLE = `tasks:
  - id: greet
    effect: idempotent
    run: echo hello > greeting.txt
    verify: {file: greeting.txt, contains: hello}`;

const LOOK = [
  EditorView.theme({
    "&": {
      height: "var(--height)",
      border: "1px solid var(--line)",
      borderRadius: "7px",
      overflow: "hidden",
    },
    "&.cm-focused": { outline: "2px solid var(--accent)" },
    ".cm-scroller": { font: "0.88rem/1.5 var(--mono)" },
    ".cm-content": { caretColor: "var(--text) !important" },
    // Its own mark is a `data:` image, which the page's content policy forbids.
    ".cm-lintRange.cm-lintRange-error": {
      backgroundImage: "none",
      textDecoration: "wavy underline red",
    },
    ".cm-placeholder": { color: "var(--muted)" },
    ".cm-gutters, .cm-tooltip": { background: "var(--sunken)", color: "var(--muted)", border: 0 },
  }),
  syntaxHighlighting(
    HighlightStyle.define([
      { tag: tags.propertyName, color: "var(--accent)" },
      { tag: tags.comment, color: "var(--muted)" },
    ]),
  ),
];

export interface Editor {
  goTo: (line: number) => void;
}

interface Props {
  text: string;
  faults: PlanFault[];
  onChange: (text: string) => void;
  ref: Ref<Editor>;
}

const lineOf = ({ state: { doc } }: EditorView, line: number) =>
  doc.line(Math.min(line, doc.lines));

export default function PlanEditor({ text, faults, onChange, ref }: Props) {
  const host = useRef<HTMLDivElement>(null);
  const editor = useRef<EditorView>(null);
  const report = useEffectEvent(onChange);
  useEffect(() => {
    // In a shadow root it needs no <style> element, which the page's content policy forbids.
    const root = host.current!.shadowRoot ?? host.current!.attachShadow({ mode: "open" });
    const view = new EditorView({
      root,
      parent: root,
      extensions: [
        ...[lineNumbers(), history(), yaml(), highlightSpecialChars(), placeholder(EXAMPLE), LOOK],
        keymap.of([...defaultKeymap, ...historyKeymap]),
        EditorView.lineWrapping,
        EditorView.contentAttributes.of({ "aria-label": "Plan", tabindex: "0" }),
        EditorView.updateListener.of(
          ({ docChanged, state }) => docChanged && report(state.doc.toString()),
        ),
      ],
    });
    editor.current = view;
    return () => view.destroy();
  }, []);
  useEffect(() => {
    const view = editor.current!;
    if (view.state.doc.toString() === text) return;
    view.dispatch({ changes: { from: 0, to: view.state.doc.length, insert: text } });
  }, [text]);
  useEffect(() => {
    const view = editor.current!;
    const marks = faults.flatMap(({ line, message }) => {
      const { from, to } = lineOf(view, line ?? 1);
      return line ? [{ from, to, message, severity: "error" as const }] : [];
    });
    view.dispatch(setDiagnostics(view.state, marks));
  }, [faults]);
  useImperativeHandle(ref, () => ({
    goTo(line) {
      const view = editor.current!;
      const { from, to } = lineOf(view, line);
      view.dispatch({
        selection: { anchor: from, head: to },
        effects: EditorView.scrollIntoView(from, { y: "center" }),
      });
      view.focus();
    },
  }));
  return <div ref={host} />;
}
