import { useQuery } from "@tanstack/react-query";
import { stringify } from "yaml";

import { api, dataOf, type TaskPath } from "../api/client";
import { POLL_MS, queryClient } from "../api/queries";
import { Tail } from "./Log";

const KEPT_CHARACTERS = 20_000;
const WAIT_SECONDS = 2;
const PAUSE_MS = 50;

interface Heard {
  text: string;
  next: string;
  ended: boolean;
}

const asText = (item: unknown) =>
  typeof item === "string"
    ? item
    : `\n${stringify(item, { collectionStyle: "flow", lineWidth: 0 })}`;

/** What a tool emits, such as a model's text as it comes. */
export function Emitted({ path, isRunning }: { path: TaskPath; isRunning: boolean }) {
  const queryKey = ["emitted", path];
  const { data } = useQuery({
    queryKey,
    async queryFn(): Promise<Heard> {
      const before = queryClient.getQueryData<Heard>(queryKey);
      const query = { after: before?.next, timeout: isRunning ? WAIT_SECONDS : 0 };
      const { items, next, ended } = await dataOf(
        api.GET("/api/v1/runs/{run}/tasks/{task}/stream", { params: { path, query } }),
      );
      const text = (before?.text ?? "") + items.map(asText).join("");
      const isLong = text.length > KEPT_CHARACTERS;
      return { text: isLong ? `…${text.slice(1 - KEPT_CHARACTERS)}` : text, next, ended };
    },
    refetchInterval({ state: { data, error } }) {
      if (data?.ended) return isRunning && POLL_MS;
      return isRunning && !error ? PAUSE_MS : POLL_MS;
    },
    gcTime: 0,
  });
  if (!data?.text) return null;
  return (
    <section className="stack close">
      <h3>Live output</h3>
      <Tail label="Live output" text={data.text} />
    </section>
  );
}
