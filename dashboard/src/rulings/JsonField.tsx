import { isJson, parseToSend } from "../api/json";

const NO_JSON = 'This is not JSON. Text needs double quotes, as in "receipt 17".';

export function JsonField(props: { name: string; label: string; required?: boolean }) {
  return (
    <label>
      {props.label}
      <textarea
        name={props.name}
        required={props.required}
        rows={2}
        spellCheck={false}
        placeholder={'JSON, such as "text", 40 or {"id": 17}'}
        onChange={({ target }) =>
          target.setCustomValidity(!target.value || isJson(target.value) ? "" : NO_JSON)
        }
      />
    </label>
  );
}

/** Undefined if the field was left empty. */
export function jsonIn(form: FormData, name: string) {
  const text = form.get(name) as string;
  return text ? parseToSend(text) : undefined;
}
