// JavaScript rounds large whole numbers, and Python does not. These keep every digit.

declare global {
  interface JSON {
    rawJSON(text: string): unknown;
  }
}

const eachNumber =
  (keep: (value: number, source: () => string) => unknown) =>
  (_: string, value: unknown, context?: { source: string }) =>
    typeof value === "number" ? keep(value, () => context!.source) : value;

/** A whole number that would be rounded becomes a BigInt. */
export const parseExactly = (text: string): unknown =>
  JSON.parse(
    text,
    eachNumber((value, source) =>
      Math.abs(value) > Number.MAX_SAFE_INTEGER && /^-?\d+$/.test(source())
        ? BigInt(source())
        : value,
    ),
  );

/** For sending what somebody typed: `JSON.stringify` writes each number as it was. */
export const parseToSend = (text: string): unknown =>
  JSON.parse(
    text,
    eachNumber((_, source) => JSON.rawJSON(source())),
  );

export function isJson(text: string) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
