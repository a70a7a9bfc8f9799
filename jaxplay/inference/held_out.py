"""A run's own held-out suites, opened from its workdir without writing there."""

import contextlib
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from jaxplay.errors import UserError
from jaxplay.evaluation.suites import Suite, own_suites
from jaxplay.inference import InferenceModel
from jaxplay.runtime.checkpoint import Checkpoints
from jaxplay.runtime.settings import Settings
from jaxplay.sandbox import SandboxConfig
from jaxplay.workdir import Workdir


def held_out_suites(model: InferenceModel, sandbox: SandboxConfig) -> tuple[Settings, list[Suite]]:
    """With the run's settings. Only the user's `sandbox` may allow programs that are not fully confined."""
    if not (trained := model.trained):
        raise UserError(f"{model.name} is not a run's workdir, so it has no held-out suites. Name one with --suite.")
    if not (method := model.method):
        raise UserError(
            f"The run's method is in the file {trained.settings.method}, which eval runs only if you name it. Add "
            "--method FILE, or name a suite with --suite."
        )
    limits = replace(trained.settings.sandbox, on_missing_layer=sandbox.on_missing_layer)
    workdir = Workdir(trained.workdir.path, writes=False)
    settings, config = method.prepare(replace(trained.settings, sandbox=limits), model.method_config, workdir)
    no_weights: Any = SimpleNamespace(learners={})
    with contextlib.closing(Checkpoints(workdir.checkpoints)) as checkpoints:
        state = checkpoints.restore(trained.step, no_weights, method.state).state
    if not (suites := own_suites(method, config, state)):
        raise UserError(f"The run in {model.name} has no held-out suites of its own. Name one with --suite.")
    return settings, suites
