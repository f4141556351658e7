import type { ReactNode } from "react";

/** A column whose name starts with `~` is left out on a phone, as are cells of the class `wide`. */
export function Table({ columns, children }: { columns: string[]; children: ReactNode }) {
  return (
    <table>
      <thead>
        <tr>
          {columns.map((name) => (
            <th key={name} className={name.startsWith("~") ? "wide" : undefined}>
              {name.replace("~", "")}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>{children}</tbody>
    </table>
  );
}
