import { api, dataOf, type TaskPath, type Why } from "../api/client";

/** The API ends a page early when its results are large. */
export async function fetchSteps(path: TaskPath, from: number, until: number) {
  const steps = [];
  for (let after: number | null | undefined = from; typeof after === "number" && after < until;) {
    const params: { path: TaskPath; query: object } = {
      path,
      query: { after, limit: until - after },
    };
    const page = await dataOf(api.GET("/api/v1/runs/{run}/tasks/{task}/steps", { params }));
    steps.push(...page.steps);
    after = page.next;
  }
  return steps;
}

export const pathOf = ({ run, task }: Why) => ({ run, task });
