"""Self-play reinforcement learning for language models, native to JAX and TPUs.

These names and those of `jaxplay.parts` are the public API. They load on first use, so that the command line and the
sandbox start without JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxplay.config import default_config, load_config
    from jaxplay.episodes import Episode, Group
    from jaxplay.errors import UserError
    from jaxplay.runtime.jobs import Job
    from jaxplay.runtime.method import Method
    from jaxplay.runtime.run import Run
    from jaxplay.sampling import ChatConfig
    from jaxplay.training import train
    from jaxplay.training.exporting import export

__all__ = [
    "ChatConfig",
    "Episode",
    "Group",
    "Job",
    "Method",
    "Run",
    "UserError",
    "default_config",
    "export",
    "load_config",
    "train",
]

_MODULES = (
    "errors",
    "episodes",
    "sampling",
    "runtime.jobs",
    "runtime.run",
    "runtime.method",
    "config",
    "training.exporting",
    "training",
)


def __getattr__(name: str) -> Any:
    for module in _MODULES if name in __all__ else ():
        if found := getattr(importlib.import_module(f"jaxplay.{module}"), name, None):
            return found
    raise AttributeError(f"module 'jaxplay' has no attribute {name!r}")
