export const count = (n: number) => n.toLocaleString("en");

export const plural = (n: number, noun: string) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export const words = (name: string) => name.replaceAll("_", " ");

export const clock = (at: string) => new Date(at).toLocaleTimeString([], { hour12: false });

export const moment = (at: string) =>
  new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export const msBetween = (from: string, to: string) => Date.parse(to) - Date.parse(from);

export function duration(ms: number) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 60) return `${minutes} min ${Math.floor(ms / 1000) % 60} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export const bytes = (size: number) =>
  size < 1024 ? `${size} B` : `${count(Math.round(size / 1024))} KB`;

/* eslint-disable no-control-regex */
const COLOURS = /\x1b\[[0-9;]*m/g;
// What would hide or reorder text, so that a command could read as another.
const UNSEEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069]/g;

export const spelledOut = (text: string) =>
  text.replace(UNSEEN, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);

export const plainLog = (log: string) => log.replace(COLOURS, "").replace(/\r\n?/g, "\n");
