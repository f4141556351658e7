import { QueryClient, useInfiniteQuery, useMutation, useQuery } from "@tanstack/react-query";

import { clearNotices, notify } from "../parts/Notices";
import { api, ApiError, dataOf, type TaskPath } from "./client";

export const POLL_MS = 2000;
const SILENT_AFTER_MS = 4000;

export const queryClient = new QueryClient({
  defaultOptions: {
    queries: {
      // "always", because the API on loopback is there when the browser is offline.
      networkMode: "always",
      retry: false,
      refetchInterval: ({ state }) => (state.error ? POLL_MS : false),
    },
    mutations: { networkMode: "always" },
  },
});

export const isPassing = (error: unknown) => error instanceof ApiError && error.isPassing;

export function useIdentity() {
  return useQuery({
    queryKey: ["identity"],
    queryFn: () =>
      dataOf(api.GET("/api/v1/identity", { signal: AbortSignal.timeout(SILENT_AFTER_MS) })),
    // This also notices an outage, and keeps a fleet that was started on demand from leaving.
    refetchInterval: POLL_MS,
    refetchIntervalInBackground: true,
  });
}

export function useMay() {
  const role = useIdentity().data?.role;
  return { operate: role === "operator", plan: role === "operator" || role === "agent" };
}

export function useStatus(run: string) {
  return useQuery({
    queryKey: ["status", run],
    queryFn: () => dataOf(api.GET("/api/v1/runs/{run}", { params: { path: { run } } })),
    refetchInterval: POLL_MS,
  });
}

export function useNeeds(limit: number) {
  return useQuery({
    queryKey: ["needs", limit],
    queryFn: () => dataOf(api.GET("/api/v1/needs", { params: { query: { limit } } })),
    placeholderData: (earlier) => earlier,
    refetchInterval: POLL_MS,
    gcTime: 0, // an old list would bring back what is settled
  });
}

export const fetchWhy = (path: TaskPath, decisions?: number) =>
  dataOf(
    api.GET("/api/v1/runs/{run}/tasks/{task}/why", { params: { path, query: { decisions } } }),
  );

export const fetchTask = (path: TaskPath) =>
  dataOf(api.GET("/api/v1/runs/{run}/tasks/{task}", { params: { path } }));

/** A list that the API gives in pages, kept up to date. */
export function usePages<Page extends { next?: string | number | null }>(
  key: unknown[],
  fetchPage: (after: NonNullable<Page["next"]> | undefined) => Promise<Page>,
  refetchInterval: number | false = POLL_MS,
) {
  type Cursor = Parameters<typeof fetchPage>[0];
  return useInfiniteQuery({
    queryKey: key,
    queryFn: ({ pageParam }) => fetchPage(pageParam as Cursor),
    initialPageParam: undefined as Cursor,
    getNextPageParam: (page) => page.next,
    refetchInterval: ({ state }) => (state.error ? POLL_MS : refetchInterval),
  });
}

export const wakeFleet = () => api.POST("/api/v1/fleet/wake");

/** A refusal goes to the notices, since what was clicked may be gone by then. */
export function useCommand<Input = void>(send: (input: Input) => Promise<unknown>, wakes = false) {
  return useMutation({
    mutationFn: send,
    onMutate: clearNotices,
    onError: (error) => notify(error.message),
    onSuccess: () => void (wakes && wakeFleet().catch((error: Error) => notify(error.message))),
    onSettled: () => queryClient.invalidateQueries(),
  });
}
