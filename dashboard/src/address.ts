import { useSearchParams } from "wouter";

type Choices = Record<string, string | number | null | undefined>;

function withChoices(params: URLSearchParams, choices: Choices) {
  const changed = new URLSearchParams(params);
  if ("task" in choices) for (const name of ["attempt", "light"]) changed.delete(name);
  for (const [name, value] of Object.entries(choices)) {
    if (value === null || value === undefined || value === "") changed.delete(name);
    else changed.set(name, String(value));
  }
  return changed;
}

const address = (path: string, params: URLSearchParams) =>
  params.size ? `${path}?${params}` : path;

export const runAddress = (run: string, choices: Choices = {}) =>
  address(`/runs/${encodeURI(run)}`, withChoices(new URLSearchParams(), choices));

export const procedureAddress = (procedure: string) =>
  address("/memory", new URLSearchParams({ view: "procedures", procedure }));

/** What a page shows is kept in its address, so that it can be shared and reloaded. */
export function useChoices() {
  const [params, setParams] = useSearchParams();
  return {
    get: (name: string) => params.get(name) ?? undefined,
    link: (choices: Choices) => address(location.pathname, withChoices(params, choices)),
    set: (choices: Choices, options?: { replace: boolean }) =>
      setParams((now) => withChoices(now, choices), options),
  };
}
