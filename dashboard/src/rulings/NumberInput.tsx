import type { InputHTMLAttributes } from "react";

const EXACT_DIGITS = 15;

function faultIn(text: string, isWhole: boolean) {
  if (!(isWhole ? /^(-?\d+)?$/ : /^(-?\d*\.?\d+)?$/).test(text)) {
    return isWhole ? "Type a whole number, such as 1500." : "Type a number, such as 1500.25.";
  }
  const digits = text.replace(/\D/g, "").replace(/^0+/, "").length;
  return digits > EXACT_DIGITS ? "This field would round so many digits." : "";
}

type Props = InputHTMLAttributes<HTMLInputElement> & {
  isWhole: boolean;
  onNumber?: (value: number | undefined) => void;
};

/** A browser's own field for numbers drops a comma, and changes its value under the mouse wheel. */
export function NumberInput({ isWhole, onNumber, ...input }: Props) {
  return (
    <input
      {...input}
      autoComplete="off"
      onChange={({ target }) => {
        const text = target.value.trim();
        target.setCustomValidity(faultIn(text || target.value, isWhole));
        onNumber?.(text && target.validity.valid ? Number(text) : undefined);
      }}
    />
  );
}
