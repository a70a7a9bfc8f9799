"""Tells which types a JSON schema allows, for a call syntax that does not spell them. It is no validator."""

from collections.abc import Mapping
from typing import Any

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "str": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}
_OF_STRINGS = frozenset({"pattern", "format", "minLength", "maxLength"})


def allows(root: Any, whole: Any) -> bool:
    """Whether the schema `root` allows a value of the types of `whole`. What it cannot read allows anything."""
    known: dict[tuple[int, int], bool] = {}  # References may meet again, or run in a circle.

    def fits(schema: Any, value: Any) -> bool:
        if not isinstance(schema, Mapping):
            return True
        if (key := (id(schema), id(value))) not in known:
            known[key] = False
            options = [_listed(schema[word]) for word in ("anyOf", "oneOf") if word in schema]
            parts = [(each, value) for each in (*_listed(schema.get("allOf")), _referred(root, schema.get("$ref")))]
            if isinstance(value, dict):
                other = schema.get("additionalProperties")
                parts += [(_member(schema.get("properties"), name, other), item) for name, item in value.items()]
            known[key] = (value is None and schema.get("nullable") is True) or (
                _fits_alone(schema, value)
                and all(fits(*part) for part in parts)
                and all(any(fits(each, value) for each in some) for some in options)
            )
        return known[key]

    return fits(root, whole)


def _fits_alone(schema: Mapping[str, Any], value: Any) -> bool:
    if "const" in schema or "enum" in schema:
        choices = [schema["const"]] if "const" in schema else _listed(schema["enum"])
        return any(type(each) is type(value) and (isinstance(each, str) or each == value) for each in choices)
    names = schema.get("type", "any" if _OF_STRINGS.isdisjoint(schema) else "string")
    return any(type(value) in _TYPES.get(str(name).lower(), (type(value),)) for name in _listed(names))


def _referred(root: Any, reference: Any) -> Any:
    if not (isinstance(reference, str) and reference.startswith("#")):
        return None
    for step in reference.split("/")[1:]:
        root = _member(root, step.replace("~1", "/").replace("~0", "~"))
    return root


def _member(mapping: Any, key: str, default: Any = None) -> Any:
    return mapping.get(key, default) if isinstance(mapping, Mapping) else default


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
