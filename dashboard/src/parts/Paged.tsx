// No list is cut without a word. Each ends in the same button, which says what is left.

import { type ReactNode, useState } from "react";

import { count, plural } from "../format";

const ITEMS_A_PAGE = 50;

interface MoreProps {
  /** Infinity if nobody has counted. */
  left: number;
  of?: string;
  disabled?: boolean;
  onClick: () => void;
}

export function More({ left, of, ...button }: MoreProps) {
  if (left <= 0) return null;
  return (
    <button type="button" className="more" {...button}>
      Show more{left < Infinity && ` (${of ? plural(left, of) : count(left)} left)`}
    </button>
  );
}

interface Pages {
  hasNextPage: boolean;
  isFetchingNextPage: boolean;
  fetchNextPage: () => Promise<unknown>;
}

/** For a list that the API gives in pages. */
export function MorePages({ pages, left = Infinity }: { pages: Pages; left?: number }) {
  return (
    <More
      left={pages.hasNextPage ? left : 0}
      disabled={pages.isFetchingNextPage}
      onClick={() => void pages.fetchNextPage()}
    />
  );
}

/** For a list that the page has whole. */
export function Paged<T>(props: {
  items: T[];
  first?: number;
  children: (shown: T[]) => ReactNode;
}) {
  const { items, first = ITEMS_A_PAGE, children } = props;
  const [shown, setShown] = useState(first);
  return (
    <>
      {children(items.slice(0, shown))}
      <More left={items.length - shown} onClick={() => setShown(2 * shown + ITEMS_A_PAGE)} />
    </>
  );
}
