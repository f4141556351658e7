"""JSON Schema, for tools' arguments and for results."""

from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from agenttrace.errors import Refused
from agenttrace.plan.fields import BOOLEAN_WORDS, Plain, typed


def validator(schema: dict[str, Any]) -> Validator:
    # With an empty registry, a `$ref` to an address is an error instead of a download.
    return validator_for(schema, Draft202012Validator)(schema, registry=Registry())


def schema_fault(schema: dict[str, Any]) -> str | None:
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        return f"is no JSON Schema: {error.message}"
    return None


def require_fitting_answer(value: Any, schema: dict[str, Any], name: str) -> None:
    try:
        error = best_match(validator(schema).iter_errors(value))
    except (Unresolvable, RecursionError) as unusable:
        raise Refused(f"The schema of the question {name!r} cannot be used: {unusable}") from None
    if error:
        place = "" if error.json_path == "$" else f"{error.json_path}: "
        raise Refused(
            f"The answer does not fit the question {name!r}: {place}{error.message[:500]}"
        )


def read_arguments(written: Any, parameters: Validator) -> tuple[Any, list[tuple[list[Any], str]]]:
    """A tool's arguments and their faults. An unquoted `1.10` is text if the tool wants text."""
    arguments = typed(written)
    try:
        errors = list(parameters.iter_errors(arguments))
    except (Unresolvable, RecursionError) as unusable:  # a carried tool's schema is its sender's
        return arguments, [([], f"its schema cannot be used: {unusable}")]
    if not errors:
        return arguments, []
    for error in errors:
        for cause in _with_causes(error):
            if cause.validator in ("type", "enum", "const") and cause.absolute_path:
                _retype(written, arguments, list(cause.absolute_path), cause.schema)
    return arguments, [
        (list(e.absolute_path), e.message) for e in parameters.iter_errors(arguments)
    ]


def _with_causes(error: Any) -> list[Any]:
    return [error, *(inner for cause in error.context for inner in _with_causes(cause))]


def _retype(written: Any, arguments: Any, path: list[Any], wanted: dict[str, Any]) -> None:
    *parents, last = path
    for step in parents:
        written, arguments = written[step], arguments[step]
    if type(text := written[last]) is not Plain:
        return
    if wanted.get("type") == "string":
        arguments[last] = str(text)
    elif wanted.get("type") == "boolean":
        arguments[last] = BOOLEAN_WORDS.get(text.lower(), arguments[last])
