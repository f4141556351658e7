import { useEffect, useState } from "react";

import { notify } from "../parts/Notices";

const KEY = "agenttrace.new-run";
const BLANK = {
  goal: "",
  plan: "",
  replaced: "",
  workspace: "",
  id: "",
  params: {} as Record<string, string>,
};

export type Entries = typeof BLANK;

/** What was typed outlasts leaving the page and a reload, but not the tab or signing out. */
export function useEntries() {
  const [entries, setEntries] = useState<Entries>(() => ({
    ...BLANK,
    ...(JSON.parse(sessionStorage.getItem(KEY) ?? "{}") as Partial<Entries>),
  }));
  useEffect(() => {
    try {
      sessionStorage.setItem(KEY, JSON.stringify(entries));
    } catch {
      notify("This plan is too large for the browser to keep. It is lost if you leave the page.");
    }
  }, [entries]);
  const change = (changes: (now: Entries) => Partial<Entries>) =>
    setEntries((now) => ({ ...now, ...changes(now) }));
  return [entries, change] as const;
}
