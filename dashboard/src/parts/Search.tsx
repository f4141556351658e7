import { useChoices } from "../address";

/** Searches on Enter, or when it is cleared. */
export function Search({ label }: { label: string }) {
  const choices = useChoices();
  const search = choices.get("search");
  return (
    <form
      role="search"
      className="row grow"
      onSubmit={(event) => {
        event.preventDefault();
        const text = new FormData(event.currentTarget).get("search") as string;
        choices.set({ search: text.trim() });
      }}
    >
      <input
        key={search}
        className="grow"
        type="search"
        name="search"
        aria-label={label}
        placeholder={label}
        maxLength={200}
        defaultValue={search}
        autoFocus={search !== undefined}
        onChange={(event) => event.target.value || choices.set({ search: null })}
      />
      <button>Search</button>
    </form>
  );
}
