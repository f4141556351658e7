import { useState } from "react";

/**
 * A list in which nothing moves by itself, for cards that are ruled from. What arrives goes last,
 * and what leaves keeps its place until `forget`.
 */
export function useSteady<T>(listed: T[], keyOf: (item: T) => string) {
  const now = new Map(listed.map((item) => [keyOf(item), item]));
  const [seen, setSeen] = useState(now);
  const all = new Map([...seen, ...now]);
  if (all.size > seen.size) setSeen(all);
  return {
    places: [...all].map(([key, item]) => ({ key, item, isListed: now.has(key) })),
    forget: () => setSeen(now),
  };
}
