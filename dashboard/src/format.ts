import type { Usage } from "./api/client";

export const count = (n: number) => n.toLocaleString("en");

export const plural = (n: number, noun: string) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export const words = (name: string) => name.replaceAll("_", " ");

const DAY_AND_TIME: Intl.DateTimeFormatOptions = {
  ...{ month: "short", day: "numeric" },
  ...{ hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" },
};
const THIS_YEAR = new Intl.DateTimeFormat([], DAY_AND_TIME);
const ANY_YEAR = new Intl.DateTimeFormat([], { ...DAY_AND_TIME, year: "numeric" });

export function moment(at: string) {
  const date = new Date(at);
  return (date.getFullYear() === new Date().getFullYear() ? THIS_YEAR : ANY_YEAR).format(date);
}

export const msBetween = (from: string, to: string) => Date.parse(to) - Date.parse(from);

export function duration(ms: number) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 60) return `${minutes} min ${Math.floor(ms / 1000) % 60} s`;
  const hours = Math.floor(minutes / 60);
  return hours < 48
    ? `${hours} h ${minutes % 60} min`
    : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

export const bytes = (size: number) =>
  size < 1024 ? `${size} B` : `${count(Math.round(size / 1024))} KB`;

/** A cost has no unit, since a tool may count in any. */
export const cost = (amount: number) => amount.toLocaleString("en", { maximumFractionDigits: 9 });

export const spent = (usage?: Usage) =>
  [
    usage?.cost && `cost ${cost(usage.cost)}`,
    (usage?.input_tokens || usage?.output_tokens) &&
      `${count(usage.input_tokens ?? 0)} in, ${count(usage.output_tokens ?? 0)} out`,
  ]
    .filter(Boolean)
    .join(" · ");

/* eslint-disable no-control-regex, no-misleading-character-class */
// The forms of ECMA-48: a control sequence, a string such as a title or a link, and a short escape.
const ESCAPES =
  /\x1b(\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(\x07|\x1b\\)|[ -/]*[0-~])|[\x07\x0e\x0f]/g;
const RUBBED_OUT = /[^\n\x08]?\x08/g;
// What would hide or reorder text, so that a command could read as another.
// Joiners and variation selectors are part of emoji and of some scripts, but not of ASCII.
const UNSEEN =
  /(?![\t\n]|(?<=[^\0-\x7f])[\u200c\u200d\ufe0e\ufe0f])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;

export const spelledOut = (text: string) =>
  text.replace(UNSEEN, (found) => {
    const code = found.codePointAt(0)!.toString(16);
    return code.length > 4 ? `\\U${code.padStart(8, "0")}` : `\\u${code.padStart(4, "0")}`;
  });

export const plainLog = (log: string) =>
  log
    .replace(ESCAPES, "")
    .replace(RUBBED_OUT, "")
    .replace(/\r+\n?/g, "\n");
