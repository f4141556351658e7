// Which JSON Schemas a form can answer without saying something that nobody entered.

import type { RJSFSchema } from "@rjsf/utils";

import { spelledOut } from "../format";

// A form would choose among these by itself.
const BRANCHING = ["anyOf", "oneOf", "allOf", "if", "not", "dependencies", "dependentSchemas"];
const PLAIN = ["string", "number", "integer", "boolean"];

/** The schema as the form gets it. Throws if the answer has to be typed as JSON. */
export function forForm(root: RJSFSchema): RJSFSchema {
  const definitions = { ...root.definitions, ...root.$defs } as Record<string, RJSFSchema>;
  const resolved = (part: RJSFSchema) => definitions[part.$ref?.split("/").at(-1) ?? ""] ?? part;
  const each = (parts: object | undefined) =>
    Object.fromEntries(
      Object.entries(parts ?? {}).map(([name, part]) => [name, fit(part as RJSFSchema)]),
    );

  function fit(given: RJSFSchema): RJSFSchema {
    const part = withoutNull(given);
    const { type, title, description, properties, items } = part;
    const isOpen = type === "object" && !properties;
    const isTyped = part.$ref ?? part.enum ?? (typeof type === "string" && type !== "null");
    if (!isTyped || isOpen || part.prefixItems || BRANCHING.some((name) => name in part))
      throw new Error("no form");
    // This also throws on a number that JavaScript would round.
    const choices = JSON.stringify([part.enum, part.const, part.default]);
    if (spelledOut(choices) !== choices) throw new Error("unseen characters");
    return {
      ...Object.fromEntries(Object.entries(part).filter(([, value]) => typeof value !== "bigint")),
      ...(title && { title: spelledOut(title) }),
      ...(description && { description: spelledOut(description) }),
      ...(type === "array" && { items: fit(items as RJSFSchema) }),
      ...(properties && { properties: each(properties), required: requiredIn(part) }),
    };
  }

  /** Python's `int | None = None` is one field that may be left empty. */
  function withoutNull(part: RJSFSchema): RJSFSchema {
    const { anyOf, default: usual, ...rest } = part;
    const [kind, other, ...more] = (anyOf ?? []) as RJSFSchema[];
    const isOptional = usual === null && other?.type === "null" && !more.length;
    return isOptional && PLAIN.includes(resolved(kind!).type as string)
      ? { ...kind, ...rest }
      : part;
  }

  return {
    title: "Your answer",
    ...fit(root),
    $defs: each(root.$defs),
    definitions: each(root.definitions),
  };
}

/** Also what has a default: erased, it would be left out, and the tool would read the default. */
function requiredIn({ properties = {}, required = [] }: RJSFSchema) {
  const hasDefault = ([, part]: [string, unknown]) => ((part as RJSFSchema).default ?? "") !== "";
  const filled = Object.entries(properties).filter(hasDefault);
  return [...new Set([...required, ...filled.map(([name]) => name)])];
}
