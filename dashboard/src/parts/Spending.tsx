import type { RunStatus, Usage } from "../api/client";
import { cost, count } from "../format";

/** What was spent, against the limits if there are any. */
export function Spending({ usage, budget }: { usage?: Usage; budget?: RunStatus["budget"] }) {
  const tokens = (usage?.input_tokens ?? 0) + (usage?.output_tokens ?? 0);
  return (
    <>
      <Amount name="Cost" used={usage?.cost ?? 0} limit={budget?.cost} format={cost} />
      <Amount name="Tokens" used={tokens} limit={budget?.tokens} format={count} />
    </>
  );
}

function Amount(props: {
  name: string;
  used: number;
  limit?: number | null;
  format: (amount: number) => string;
}) {
  const { name, used, limit, format } = props;
  if (typeof limit !== "number") {
    return used > 0 && <span className="progress muted">{`${name} ${format(used)}`}</span>;
  }
  return (
    <span className="progress">
      <span className="bar" aria-hidden>
        <span
          className={used < limit ? "busy" : "warning"}
          style={{ flexGrow: used < limit ? used / limit : 1 }}
        />
        {used < limit && <span className="quiet" style={{ flexGrow: 1 - used / limit }} />}
      </span>
      <span className="muted">{`${name} ${format(used)} of ${format(limit)}`}</span>
    </span>
  );
}
