"""The self-play methods, and what the training loop needs to know about one."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from jaxplay.run import Run
from jaxplay.settings import Settings
from jaxplay.workdir import Workdir


@dataclass(frozen=True)
class Method:
    section: str  # The config section that holds its settings.
    config: type  # A dataclass for that section.
    state: type  # A dataclass whose defaults are the state at the start. It is checkpointed as JSON.
    play_round: Callable[[Run, Any, Any], Awaitable[Any]]  # (run, config, state) -> the next state
    evaluate: Callable[[Run, Any, Any], Awaitable[Mapping[str, float]]]  # Likewise -> figures, if there is a test set
    # Runs before the model is loaded: checks the settings, and may make files and return settings that name them.
    prepare: Callable[[Settings, Any, Workdir], tuple[Settings, Any]]
    roles: Mapping[str, str] = field(default_factory=dict)  # With the name of each one's weights, by default.
    outside_roles: tuple[str, ...] = ()  # Those that an endpoint or another checkpoint may play.
    free_on_resume: tuple[str, ...] = ()  # Keys of the section that a resumed run may change, or their beginnings.
