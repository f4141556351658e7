import { useState } from "react";

import { useChoices } from "../address";
import { queryClient } from "../api/queries";

/** Searches on Enter, or when it is cleared. */
export function Search({ label }: { label: string }) {
  const choices = useChoices();
  const search = choices.get("search") ?? "";
  const [typed, setTyped] = useState({ text: search, search });
  if (typed.search !== search) setTyped({ text: search, search });
  return (
    <form
      role="search"
      className="row grow"
      onSubmit={(event) => {
        event.preventDefault();
        if (typed.text.trim() === search) void queryClient.invalidateQueries();
        else choices.set({ search: typed.text.trim() });
      }}
    >
      <input
        className="grow"
        type="search"
        aria-label={label}
        placeholder={label}
        maxLength={200}
        value={typed.text}
        onChange={({ target: { value } }) => {
          setTyped({ text: value, search });
          if (!value && search) choices.set({ search: null });
        }}
      />
      <button>Search</button>
    </form>
  );
}
