"""The self-play methods, and what the training loop needs to know about one."""

import dataclasses
import inspect
import json
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import msgspec

from jaxplay.errors import UserError
from jaxplay.run import Run
from jaxplay.settings import Settings
from jaxplay.storing import from_parsed, to_json, why_changed
from jaxplay.workdir import Workdir


@dataclass(frozen=True)
class Nothing:
    """The config, or the state, of a method that has none."""


async def _no_evaluation(run: Run, config: Any, state: Any) -> Mapping[str, float]:
    return {}


def _as_they_are(settings: Settings, config: Any, workdir: Workdir) -> tuple[Settings, Any]:
    return settings, config


@dataclass(frozen=True)
class Method:
    section: str  # The config section that holds its settings.
    play_round: Callable[
        [Run, Any, Any], Awaitable[Any]
    ]  # (run, config, state) -> the next state, or None for the same
    _: KW_ONLY
    config: type = Nothing  # A dataclass for that section.
    state: type = Nothing  # A dataclass whose defaults are the state at the start. It is checkpointed as JSON.
    evaluate: Callable[[Run, Any, Any], Awaitable[Mapping[str, float]]] = _no_evaluation  # Likewise -> figures
    # Runs before the model is loaded: checks the settings, and may make files and return settings that name them.
    prepare: Callable[[Settings, Any, Workdir], tuple[Settings, Any]] = _as_they_are
    roles: Mapping[str, str] = field(default_factory=dict)  # With the name of each one's weights, by default.
    evaluated_role: str = "solver"  # The one that `eval.suites` score.
    outside_roles: tuple[str, ...] = ()  # Those that an endpoint or another checkpoint may play.
    free_on_resume: tuple[str, ...] = ()  # Keys of the section that a resumed run may change, or their beginnings.

    def __post_init__(self) -> None:
        taken = [each.name for each in dataclasses.fields(Settings)]
        if not re.fullmatch(r"[a-z][a-z0-9_]*", str(self.section)) or self.section in taken:
            raise UserError(f"A method's section must be a lower-case name other than {', '.join(taken)}.")
        if self.outside_roles and not self.roles:
            raise UserError(f"The method {self.section} has outside_roles, so it must list its roles too.")
        for part in ("config", "state"):
            try:
                dataclasses.fields(kind := getattr(self, part))
                from_parsed(json.loads(to_json(kind())), kind)
            except (TypeError, NameError, msgspec.MsgspecError) as error:
                raise UserError(
                    f"The {part} of the method {self.section} must be a dataclass with a default for every field, "
                    f"made of JSON's types and other dataclasses: {error}"
                ) from error
        if not (inspect.iscoroutinefunction(self.play_round) and inspect.iscoroutinefunction(self.evaluate)):
            raise UserError(f"The play_round and evaluate of the method {self.section} must be `async def`.")

    def check(self, state: Any) -> None:
        """A state that could not be saved, or would come back changed, should not wait for a checkpoint to say so."""
        if not isinstance(state, self.state):
            raise UserError(f"play_round must return a {self.state.__name__} or None, not {state!r:.100}.")
        if reason := why_changed(state, self.state):
            raise UserError(
                f"The state of the method {self.section} cannot be saved: {reason}. Use JSON's types there, or give "
                "the field its exact type, such as dict[int, set[str]]."
            )
