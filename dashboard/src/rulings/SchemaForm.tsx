// A form from a JSON Schema. The API judges the answer, so this only has to collect it faithfully.

import { type Schema, Validator } from "@cfworker/json-schema";
// By file, since the index also imports Ajv.
import Form from "@rjsf/core/lib/components/Form.js";
import getDefaultRegistry from "@rjsf/core/lib/getDefaultRegistry.js";
import type {
  FieldProps,
  IconButtonProps,
  RJSFSchema,
  ValidatorType,
  WidgetProps,
} from "@rjsf/utils";
import { type ReactNode, useId, useMemo, useState } from "react";

import { Field, Value } from "../parts/Code";

// The form asks this which branch of an `anyOf` fits. Ajv would need `eval`, which the page forbids.
const VALIDATOR: ValidatorType = {
  isValid: (schema, data, { $defs, definitions }) =>
    data !== undefined &&
    new Validator(
      JSON.parse(JSON.stringify({ $defs, definitions, ...schema })) as Schema,
      "2020-12",
    ).validate(JSON.parse(JSON.stringify(data))).valid,
  validateFormData: () => ({ errors: [], errorSchema: {} }),
  rawValidation: () => ({}),
};

const button = (name: string) =>
  function Button({ onClick, disabled }: IconButtonProps) {
    return (
      <button type="button" onClick={onClick} disabled={disabled}>
        {name}
      </button>
    );
  };

const TEMPLATES = { ButtonTemplates: { AddButton: button("Add"), RemoveButton: button("Remove") } };
// A box that nobody has touched would answer "no".
const WIDGETS = { CheckboxWidget: YesOrNo };
const DEFAULTS = { requiredBooleanDefault: "skip" } as const;
const FIELDS = { NumberField: ExactNumber };
const LAYOUT = { "ui:globalOptions": { orderable: false } };

interface Props {
  schema: Record<string, unknown>;
  onAnswer: (value: unknown) => void;
  children: ReactNode;
}

export default function SchemaForm({ schema, onAnswer, children }: Props) {
  const [value, setValue] = useState<unknown>();
  const simple = useMemo(() => forForm(schema), [schema]);
  return (
    <Form
      className="schema stack"
      idPrefix={useId()}
      schema={simple}
      uiSchema={LAYOUT}
      experimental_defaultFormStateBehavior={DEFAULTS}
      validator={VALIDATOR}
      templates={TEMPLATES}
      widgets={WIDGETS}
      fields={FIELDS}
      onChange={({ formData }) => setValue(formData)}
      onSubmit={({ formData }) => onAnswer(formData ?? null)}
    >
      {value !== undefined && (
        <Field name="is sent as">
          <Value isWhole label="What is sent" value={value} />
        </Field>
      )}
      {children}
    </Form>
  );
}

const withoutLargeBounds = (name: string, value: unknown) =>
  typeof value === "bigint" && /m(in|ax)imum$/i.test(name) ? undefined : value;

/** Throws on a choice or a default that JavaScript would round. Then the answer is typed as JSON. */
function forForm(schema: Record<string, unknown>) {
  const plain = JSON.parse(
    JSON.stringify(schema, withoutLargeBounds),
    (_, part: RJSFSchema | null) => {
      // Python's `X | None = None` is one field that may be left empty.
      const [kind, other, ...more] = (part?.default === null && part.anyOf) || [];
      if ((other as RJSFSchema | undefined)?.type !== "null" || more.length) return part;
      const rest = Object.entries(part!).filter(([name]) => !["anyOf", "default"].includes(name));
      return { ...(kind as object), ...Object.fromEntries(rest) };
    },
  ) as RJSFSchema;
  return { title: "Your answer", ...plain };
}

const { fields, widgets } = getDefaultRegistry();

function YesOrNo(props: WidgetProps) {
  const Select = widgets.SelectWidget!;
  return (
    <>
      <label htmlFor={props.id}>
        {props.label}
        {props.required && "*"}
      </label>
      {props.schema.description && <p className="muted">{props.schema.description}</p>}
      <Select {...props} />
    </>
  );
}

function ExactNumber(props: FieldProps) {
  const Own = fields.NumberField!;
  return (
    <div
      onInput={({ target }) => {
        if (!(target instanceof HTMLInputElement)) return;
        const isRounded = Math.abs(Number(target.value)) > Number.MAX_SAFE_INTEGER;
        target.setCustomValidity(isRounded ? "This field would round it. Type JSON instead." : "");
      }}
    >
      <Own {...props} />
    </div>
  );
}
