"""Self-play reinforcement learning for language models, native to JAX and TPUs.

docs/api.md describes the public API. These names load on first use, so that the command line and the sandbox start
without JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxplay.config import default_config, load_config
    from jaxplay.endpoints import EndpointError
    from jaxplay.episodes import Episode, Group
    from jaxplay.errors import UserError
    from jaxplay.runtime.jobs import Job
    from jaxplay.runtime.method import Method
    from jaxplay.runtime.run import Run
    from jaxplay.runtime.settings import Settings
    from jaxplay.sampling import ChatConfig
    from jaxplay.training import train
    from jaxplay.training.exporting import export
    from jaxplay.workdir import Workdir

_MODULES = {
    "ChatConfig": "sampling",
    "EndpointError": "endpoints",
    "Episode": "episodes",
    "Group": "episodes",
    "Job": "runtime.jobs",
    "Method": "runtime.method",
    "Run": "runtime.run",
    "Settings": "runtime.settings",
    "UserError": "errors",
    "Workdir": "workdir",
    "default_config": "config",
    "export": "training.exporting",
    "load_config": "config",
    "train": "training",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'jaxplay' has no attribute {name!r}")
    return getattr(importlib.import_module(f"jaxplay.{_MODULES[name]}"), name)
