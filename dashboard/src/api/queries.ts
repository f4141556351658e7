import { QueryClient, useInfiniteQuery, useMutation, useQuery } from "@tanstack/react-query";

import { api, ApiError, dataOf } from "./client";

export const POLL_MS = 2000;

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
    queryFn: () => dataOf(api.GET("/api/v1/identity")),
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

/** A list that the API gives in pages, kept up to date. */
export function usePages<Page extends { next?: string | number | null }>(
  key: unknown[],
  fetchPage: (after: NonNullable<Page["next"]> | undefined) => Promise<Page>,
  refetchInterval = POLL_MS,
) {
  type Cursor = Parameters<typeof fetchPage>[0];
  return useInfiniteQuery({
    queryKey: key,
    queryFn: ({ pageParam }) => fetchPage(pageParam as Cursor),
    initialPageParam: undefined as Cursor,
    getNextPageParam: (page) => page.next,
    refetchInterval,
  });
}

export const wakeFleet = () => api.POST("/api/v1/fleet/wake");

export function useCommand<T, Input = void>(send: (input: Input) => Promise<T>) {
  return useMutation({
    mutationFn: send,
    onSettled: () => queryClient.invalidateQueries(),
  });
}
