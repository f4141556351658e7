import createClient from "openapi-fetch";

import { parseExactly } from "./json";
import type { components, paths } from "./schema";
import { getToken, refuseToken } from "./token";

type Schemas = components["schemas"];
export type Attempt = Schemas["AttemptView"];
export type Attention = Schemas["Attention"];
export type Decision = Schemas["DecisionView"];
export type Event = Schemas["Event"];
export type Fleet = Schemas["FleetView"];
export type Need = Schemas["Need"];
export type PlanFault = Schemas["PlanFault"];
export type Question = Schemas["Question"];
export type Schedule = Schemas["ScheduleView"];
export type Similar = Schemas["SimilarFailure"];
export type Step = Schemas["StepView"];
export type Usage = Schemas["Usage"];
export type Procedure = Schemas["ProcedureView"];
export type Recollection = Schemas["Recollection"];
export type RunState = Schemas["RunState"];
export type RunStatus = Schemas["RunStatus"];
export type RunSummary = Schemas["RunSummary"];
export type Task = Schemas["TaskView"];
export type TaskState = Schemas["TaskState"];
export type Why = Schemas["Why"];

export type TaskPath = { run: string; task: string };

const UNREACHABLE = 0;
const PATIENCE_MS = 30_000;

export class ApiError extends Error {
  constructor(
    message: string,
    readonly status: number,
    readonly problem: Partial<Schemas["Problem"]> = {},
  ) {
    super(message);
  }

  get isPassing() {
    return this.status === UNREACHABLE || this.status === 429 || this.status >= 500;
  }
}

const client = createClient<paths>();

client.use({
  onRequest({ request }) {
    request.headers.set("Authorization", `Bearer ${getToken()}`);
  },
  async onResponse({ request, response }) {
    if (response.ok) return;
    const token = request.headers.get("Authorization")?.split(" ")[1];
    if (response.status === 401 && token === getToken()) refuseToken();
    // A proxy in front of the API answers with a page of its own.
    const problem = (await response.json().catch(() => ({}))) as ApiError["problem"];
    const detail = problem.detail ?? `The API answered with status ${response.status}.`;
    throw new ApiError(withoutCommands(detail), response.status, problem);
  },
});

/** The API ends many refusals with what to type in a terminal. */
const withoutCommands = (detail: string) => detail.replace(/(?<=\.) [^.]*`agenttrace .*$/s, "");

interface Options {
  parseAs?: string;
  signal?: AbortSignal;
}

/** Gives a request a time limit unless it has a `signal`, and reads its numbers exactly. */
function careful<Method>(method: Method, silence: string) {
  type Answer = { data?: unknown };
  const send = method as (path: string, options: Options) => Promise<Answer>;
  return (async (path: string, options: Options = {}) => {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    const answer = await send(path, { parseAs: "text", signal, ...options }).catch((error) => {
      throw error instanceof ApiError ? error : new ApiError(silence, UNREACHABLE);
    });
    const text = !options.parseAs && (answer.data as string | undefined);
    return text ? { ...answer, data: parseExactly(text) } : answer;
  }) as Method;
}

export const api = {
  GET: careful(client.GET, "The API does not answer."),
  POST: careful(client.POST, "The API did not answer, so this may or may not have been done."),
};

/** For what may take long: a model's answer, a large plan, a large file. */
export const patiently = () => ({ signal: AbortSignal.timeout(20 * PATIENCE_MS) });

/** Errors are thrown above, so an answer always has its data. */
export const dataOf = async <T>(answer: Promise<{ data?: T }>) => (await answer).data as T;
