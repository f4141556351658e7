import { useState } from "react";

import type { Need, Procedure } from "../api/client";
import { useNeeds } from "../api/queries";
import { count } from "../format";
import { Loaded } from "../parts/Loaded";
import { Page } from "../parts/Page";
import { More } from "../parts/Paged";
import { useSteady } from "../parts/steady";
import { NeedCard } from "../rulings/NeedCard";
import { ProcedureCard, procedureKey } from "../rulings/ProcedureCard";
import { oneByOne, subjectOf } from "../rulings/Rulings";

const CARDS_A_PAGE = 20;

const keyOf = (card: Need | Procedure) =>
  "run" in card ? card.run.id + card.run.created + subjectOf(card.attention) : procedureKey(card);

export function NeedsYouPage() {
  const [limit, setLimit] = useState(CARDS_A_PAGE);
  const needs = useNeeds(limit);
  const { total = 0, tasks = [], procedures = [] } = needs.data ?? {};
  const asking = tasks.flatMap(({ run, attention }) =>
    oneByOne(attention).map((one) => ({ run, attention: one })),
  );
  const { places, forget } = useSteady([...asking, ...procedures], keyOf);
  const left = total - tasks.length - procedures.length;
  const clear = (
    <button disabled={places.every((place) => place.isListed)} onClick={forget}>
      Clear the settled
    </button>
  );
  return (
    <Page title="Needs you" actions={clear}>
      <Loaded query={needs}>
        {() => (
          <p role="status" className="muted">
            {total ? `${count(total)} ${total > 1 ? "need" : "needs"} you.` : "Nothing needs you."}
          </p>
        )}
      </Loaded>
      {places.map(({ key, item, isListed }) =>
        "run" in item ? (
          <NeedCard
            key={key}
            need={item}
            isOpen={isListed || (left > 0 || item.attention.questions?.length ? undefined : false)}
          />
        ) : (
          <ProcedureCard key={key} procedure={item} settled={isListed ? undefined : "settled"} />
        ),
      )}
      <More left={left} onClick={() => setLimit(limit + CARDS_A_PAGE)} />
    </Page>
  );
}
