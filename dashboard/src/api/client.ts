import createClient from "openapi-fetch";

import type { components, paths } from "./schema";
import { getToken } from "./token";

type Schemas = components["schemas"];
export type Attempt = Schemas["AttemptView"];
export type Attention = Schemas["Attention"];
export type Decision = Schemas["DecisionView"];
export type Event = Schemas["Event"];
export type Fleet = Schemas["FleetView"];
export type Procedure = Schemas["ProcedureView"];
export type Recollection = Schemas["Recollection"];
export type RunState = Schemas["RunState"];
export type RunStatus = Schemas["RunStatus"];
export type RunSummary = Schemas["RunSummary"];
export type Task = Schemas["TaskView"];
export type TaskState = Schemas["TaskState"];
export type Why = Schemas["Why"];

const UNREACHABLE = 0;

export class ApiError extends Error {
  constructor(
    message: string,
    readonly status: number,
    readonly faults: Schemas["PlanFault"][] = [],
  ) {
    super(message);
  }

  get isPassing() {
    return this.status === UNREACHABLE || this.status === 429 || this.status >= 500;
  }
}

export const api = createClient<paths>();

api.use({
  onRequest({ request }) {
    request.headers.set("Authorization", `Bearer ${getToken()}`);
  },
  async onResponse({ response }) {
    if (response.ok) return;
    // A proxy in front of the API answers with a page of its own.
    const problem = (await response.json().catch(() => ({}))) as Partial<Schemas["Problem"]>;
    const detail = problem.detail ?? `The API answered with status ${response.status}.`;
    throw new ApiError(detail, response.status, problem.faults);
  },
  onError: () => new ApiError("The API does not answer.", UNREACHABLE),
});

/** Errors are thrown above, so an answer always has its data. */
export const dataOf = async <T>(answer: Promise<{ data?: T }>) => (await answer).data as T;
