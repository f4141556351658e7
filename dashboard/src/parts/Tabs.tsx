import { Link } from "wouter";

import { useChoices } from "../address";

export function useView<Name extends string>(names: readonly [Name, ...Name[]]): Name {
  const chosen = useChoices().get("view");
  return names.find((name) => name === chosen) ?? names[0];
}

export function Tabs({ names, current }: { names: readonly string[]; current?: string }) {
  const choices = useChoices();
  return (
    <nav className="tabs" aria-label="Views">
      {names.map((name) => (
        <Link
          key={name}
          href={choices.link({ view: name, search: null, procedure: null })}
          aria-current={name === current ? "page" : undefined}
        >
          {name}
        </Link>
      ))}
    </nav>
  );
}
