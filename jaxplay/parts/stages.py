"""For methods whose roles train in turn."""

from dataclasses import dataclass, replace

from jaxplay.errors import require_at_least
from jaxplay.runtime.settings import Settings


@dataclass(frozen=True)
class TrainingStage:
    steps: int = 20
    prompts: int = 64  # In a step.
    samples: int = 8  # Of each.

    def __post_init__(self) -> None:
        require_at_least(0, self, "steps")
        require_at_least(1, self, "prompts")
        require_at_least(2, self, "samples")


def ending_after(settings: Settings, planned_steps: int) -> Settings:
    """With none planned, `steps` alone counts."""
    return replace(settings, steps=min(settings.steps, planned_steps or settings.steps))
