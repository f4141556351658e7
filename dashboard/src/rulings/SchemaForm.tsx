// A form from a JSON Schema. The API judges the answer, so this only has to collect it faithfully.

// By file, since the index also imports Ajv.
import Form from "@rjsf/core/lib/components/Form.js";
import getDefaultRegistry from "@rjsf/core/lib/getDefaultRegistry.js";
import type { FieldProps, IconButtonProps, ValidatorType, WidgetProps } from "@rjsf/utils";
import { type ReactNode, useId, useMemo, useState } from "react";

import { Field, Value } from "../parts/Code";
import { notify } from "../parts/Notices";
import { NumberInput } from "./NumberInput";
import { forForm } from "./schemas";

// No schema that comes here has branches, so the form has nothing to ask of a validator.
const VALIDATOR: ValidatorType = {
  isValid: () => true,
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
      onSubmit={({ formData }) =>
        formData === undefined ? notify("Enter an answer first.") : onAnswer(formData)
      }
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
  const { schema, fieldPathId, required, onChange } = props;
  const Choice = fields.NumberField!;
  if (schema.enum) return <Choice {...props} />;
  return (
    <NumberInput
      id={fieldPathId.$id}
      required={required}
      isWhole={schema.type === "integer"}
      defaultValue={props.formData as number | undefined}
      onNumber={(value) => onChange(value, fieldPathId.path)}
    />
  );
}
