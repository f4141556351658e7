// A click must go to what its person has read. These are the two ways in which it would not.

import { notify } from "./parts/Notices";

function swallow(event: Event) {
  event.preventDefault();
  event.stopPropagation();
}

/** The second click of a double click lands on whatever the first brought under the pointer. */
function ignoreSecondClick(event: MouseEvent) {
  const button = event.detail > 1 && (event.target as Element).closest("button");
  if (button && !button.closest(".slider, .graph, .more")) swallow(event);
}

let last: PointerEvent | undefined;
let under: Element | null = null;
let hasSlid = false;

/** A button that covers where the pointer was before has come to it, and was not pointed at. */
function follow(event: PointerEvent) {
  const button = (event.target as Element).closest("[data-rules]");
  if (button !== under) {
    const there = last && document.elementFromPoint(last.clientX, last.clientY);
    hasSlid = event.pointerType === "mouse" && !!there && !!button?.contains(there);
    under = button;
  }
  last = event;
}

function ignoreSlidButton(event: MouseEvent) {
  if (!(hasSlid && event.detail === 1 && under?.contains(event.target as Element))) return;
  hasSlid = false;
  swallow(event);
  notify("That button has moved under the pointer, so nothing was done. Read it, and click again.");
}

export function guardClicks() {
  const first = { capture: true };
  addEventListener("pointermove", follow, first);
  addEventListener("pointerdown", follow, first);
  // Scrolling the page or a panel is the person's own move. A log scrolls by itself.
  addEventListener(
    "scroll",
    ({ target }) => target instanceof HTMLPreElement || (last = undefined),
    first,
  );
  addEventListener("click", ignoreSecondClick, first);
  addEventListener("click", ignoreSlidButton, first);
}
