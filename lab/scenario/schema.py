"""The JSON Schema that editors check scenarios with."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from lab.scenario.model import Scenario

_SCALAR = {"type": ["string", "number", "boolean"]}


class _AsWritten(GenerateJsonSchema):
    """A schema generator that allows the short forms, and numbers for text, as an editor reads `3.10`."""

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return dict(_SCALAR)

    def float_schema(self, schema: core_schema.FloatSchema) -> JsonSchemaValue:
        return {"type": ["number", "string"]}  # YAML 1.1 takes `1e-5` for text.

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        full = super().function_before_schema(schema)
        if schema["schema"]["type"] == "model-fields":  # A model's own validator makes no short form.
            return full
        if full.get("type") == "array":
            return {"anyOf": [full, full["items"], {"type": ["null", "boolean"]}]}
        return {"anyOf": [full, dict(_SCALAR), {"type": "array", "items": dict(_SCALAR)}]}


def json_schema() -> dict[str, Any]:
    schema = Scenario.model_json_schema(schema_generator=_AsWritten)
    schema.pop("required")  # The name comes from the file's.
    # A scenario that extends another may give part of a build, or drop an entry with `null`.
    whole = {"type": "object", "required": schema["$defs"]["Build"].pop("required")}
    schema["if"] = {"not": {"required": ["extends"]}}
    schema["then"] = {"properties": {"builds": {"additionalProperties": whole}}}
    for key in ("builds", "sources"):
        entries = schema["properties"][key]
        entries["additionalProperties"] = {"anyOf": [entries["additionalProperties"], {"type": "null"}]}
    return {"$schema": _AsWritten.schema_dialect, **schema, "patternProperties": {"^x-": {}}}
