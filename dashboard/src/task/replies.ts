// Finds the words and the tool calls in a model's recorded answer. The adapters record it in their
// frameworks' own forms, and a loop of one's own mostly as its provider's client gave it.

import type { Step } from "../api/client";

export interface Reply {
  text: string;
  calls: string[];
}

type Part = Record<string, unknown>;

const HOLDERS = [
  "response",
  "parts",
  "output",
  "messages",
  "data",
  "choices",
  "message",
  "content",
];
const TEXTS = ["text", "output_text"];
const CALLS = ["tool-call", "tool_call", "tool_use", "function_call", "function"];

export function replyIn(result: unknown): Reply {
  const texts: string[] = [];
  const calls = new Set<string>();
  (function read(value: unknown) {
    if (typeof value === "string") return void texts.push(value);
    if (Array.isArray(value)) return value.forEach(read);
    if (!value || typeof value !== "object") return;
    const part = value as Part;
    const kind = (part.part_kind ?? part.type) as string;
    const name = part.tool_name ?? part.name ?? (part.function as Part | undefined)?.name;
    if (TEXTS.includes(kind)) read(part.text ?? part.content);
    else if (CALLS.includes(kind) && typeof name === "string") calls.add(name);
    else if (!part.part_kind && kind !== "reasoning") {
      for (const holder of [...HOLDERS, "tool_calls"]) read(part[holder]);
    }
  })(result);
  return { text: texts.filter(Boolean).join("\n\n"), calls: [...calls] };
}

export type Role = "model" | "tool" | "upkeep" | Exclude<Step["kind"], "step">;

// The steps in which the adapters keep track of themselves.
const UPKEEP = /^(agent|conversation|thread|checkpoint|validate|needs_approval)(:|$)|:calls$/;

export function roleOf({ kind, key, model, usage, effect }: Step): Role {
  if (kind !== "step") return kind;
  const own = key.split("/").at(-1)!;
  if (model || usage?.output_tokens) return "model";
  if (effect === "none" && UPKEEP.test(own)) return "upkeep";
  return /^model(:|$)/.test(own) ? "model" : "tool";
}
