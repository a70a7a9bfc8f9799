"""Prompts as config values. `str.format` fills them, so what goes into a field stays text."""

import string
from dataclasses import dataclass, fields
from typing import ClassVar

from jaxplay.errors import UserError


@dataclass(frozen=True)
class PromptSet:
    """A prompt may use only the fields of its default, so no config can show a role what it must not see."""

    VERBATIM: ClassVar[tuple[str, ...]] = ()  # These are used as they stand.

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.name in self.VERBATIM:
                continue
            allowed = _placeholders(str(field.default))
            try:
                if not (unknown := _placeholders(template := getattr(self, field.name)) - allowed):
                    template.format(**_examples(str(field.default)))
            except (ValueError, LookupError) as error:
                raise UserError(f"The prompt {field.name} is malformed: {error}. Double a literal brace.") from error
            if unknown:
                raise UserError(
                    f"The prompt {field.name} may use the fields {sorted(allowed)}, but it has {sorted(unknown)}. "
                    "Double a literal brace."
                )


def _placeholders(template: str) -> set[str]:
    return {name for _, name, _, _ in string.Formatter().parse(template) if name is not None}


def _examples(default: str) -> dict[str, object]:
    """A value for each field: a number where the default formats one, and otherwise text."""
    return {name: 0.0 if spec else "" for _, name, spec, _ in string.Formatter().parse(default) if name is not None}
