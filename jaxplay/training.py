"""The training loop that every method shares: rounds, evaluations, checkpoints and resuming."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
from etils import epath
from jax.experimental.compilation_cache import compilation_cache
from ml_collections import ConfigDict

from jaxplay import hosts
from jaxplay.checkpoint import Checkpoints, Position, restore_progress, save_progress
from jaxplay.config import validate
from jaxplay.data import open_corpus
from jaxplay.errors import UserError
from jaxplay.methods import Method
from jaxplay.metrics import Metrics
from jaxplay.models.huggingface import fingerprint
from jaxplay.platforms import on_cpu
from jaxplay.policy import Policy
from jaxplay.progress import headline, progress
from jaxplay.run import OutOfSteps, Run
from jaxplay.sandbox import Sandbox
from jaxplay.stopping import Stopper
from jaxplay.workdir import Workdir

_logger = logging.getLogger(__name__)


def train(config: ConfigDict, workdir: epath.PathLike) -> None:
    """Trains for `config.steps` updates, starting from the newest checkpoint in `workdir` if there is one."""
    settings, method, method_config = validate(config)
    for endpoint in settings.outside.values():
        endpoint.headers()  # A missing key should not wait for the first call.
    hosts.join()
    folder, stopper = Workdir(workdir, writes=hosts.leads()), Stopper()
    with stopper.watching(), contextlib.ExitStack() as stack, stopper.announcing():
        sandbox = stack.enter_context(Sandbox(settings.sandbox))
        corpus: Sequence[str] = stack.enter_context(open_corpus(settings.data.corpus)) if settings.data.corpus else ()
        with hosts.leader_first():
            stack.enter_context(
                folder.claim(config.to_dict(), [f"{method.section}.{key}" for key in method.free_on_resume])
            )
            _cache_compilations(settings.compilation_cache or str(folder.path / "compilation_cache"))
            if not isinstance(prepared := method.prepare(settings, method_config, folder), tuple):
                raise UserError(f"prepare must return (settings, config), not {prepared!r:.100}.")
            settings, method_config = prepared
        if settings.sandbox != sandbox.config:
            sandbox.close()
            sandbox = stack.enter_context(Sandbox(settings.sandbox))
        if settings.data.corpus and not corpus:
            corpus = stack.enter_context(open_corpus(settings.data.corpus))

        if settings.model.name and Workdir(settings.model.name).checkpoints.exists():
            raise UserError(
                f"model.name={settings.model.name} is a run's workdir. Its weights may move on, and the KL term needs "
                "a start that stays fixed. Make one with `jaxplay export`."
            )
        policy = Policy(settings)
        if folder.writes:
            raw_config = (policy.folder / "config.json").read_bytes()
            folder.record_model(settings.model.name, fingerprint(policy.folder), raw_config)
            policy.tokenizer.save(folder.model)
        hosts.require_agreement("the config", config.to_dict())  # It also waits for the slowest download.
        checkpoints = stack.enter_context(
            contextlib.closing(Checkpoints(folder.checkpoints, settings.checkpoint.keep, stopper.fail))
        )
        position = Position(0, method.state())
        if checkpoints.latest is not None:
            position = checkpoints.restore(checkpoints.latest, policy.roles, method.state)
            _logger.info("Resuming from step %d.", checkpoints.latest)
        with hosts.leader_first():
            position = restore_progress(folder, policy.roles.step, position)
        metrics = stack.enter_context(contextlib.closing(Metrics(folder, checkpoints.latest)))
        run = Run(settings, policy, sandbox, corpus, folder, metrics)
        with progress("self-play", settings.steps, lambda: (run.step, f"{headline(metrics.latest)}  {run.activity}")):
            asyncio.run(_play(run, method, method_config, position, policy, checkpoints, metrics, stopper))
            run.activity = ""


async def _play(
    run: Run,
    method: Method,
    config: Any,
    position: Position,
    policy: Policy,
    checkpoints: Checkpoints,
    metrics: Metrics,
    stopper: Stopper,
) -> None:
    settings, idle_rounds, saved = run.settings, 0, run.step

    async def evaluate() -> None:
        run.begin(position.round, evaluation=True)
        with metrics.timed("eval"):
            figures = await method.evaluate(run, config, position.state) or {}
        metrics.log(figures)
        if figures and not run.step:
            metrics.open_row(0)
        if "eval/score" in figures:
            _logger.info("Step %d: the held-out score is %.3f.", run.step, figures["eval/score"])

    def due(every: int, since: int) -> bool:
        return run.steps_left <= 0 or (every > 0 and run.step // every > since // every)

    def save() -> None:
        nonlocal saved
        with metrics.timed("checkpoint"), stopper.uninterrupted():
            if run.step == saved:
                save_progress(run.workdir, run.step, position)
            else:
                checkpoints.save(policy.roles, position)
        saved = run.step

    if checkpoints.latest is None:
        await evaluate()
        metrics.end_round()
    while run.steps_left > 0:
        first_step = run.step
        run.begin(position.round)
        traced = position.round == settings.log.profile_round
        with contextlib.suppress(OutOfSteps), _trace(metrics.board_folder) if traced else contextlib.nullcontext():
            state = await method.play_round(run, config, position.state)
            position.state = method.checked(position.state if state is None else state)
        position.round += 1
        hosts.require_agreement(f"the method's state after round {run.round}", (run.step, position.state))
        checkpoints.check()
        if run.step == first_step and run.kept:
            save()
            continue
        if run.step == first_step:
            idle_rounds += 1
            metrics.add("idle_rounds")
            if idle_rounds == settings.max_idle_rounds:
                raise UserError(
                    f"{idle_rounds} rounds in a row gave nothing to train on. See the warnings above, and what the "
                    f"model wrote under {run.workdir.path}. Then bring back any server that is down, raise "
                    "max_idle_rounds, or change the model or the prompts."
                )
            continue
        idle_rounds = 0
        if due(settings.eval.every, first_step):
            await evaluate()
        metrics.end_round()  # Before the checkpoint: a resumed run drops later rows, but cannot make up missing ones.
        if due(settings.checkpoint.every, first_step):
            save()


def _trace(folder: Path) -> contextlib.AbstractContextManager[object]:
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0  # Thousands of coroutines would swamp the trace.
    return jax.profiler.trace(str(folder), profiler_options=options)


def _cache_compilations(folder: str) -> None:
    """A cache that the user has given JAX comes first."""
    if jax.process_count() > 1 and on_cpu():
        # There, only the leader would hit the cache, and a loaded program orders its collectives unlike a fresh one.
        jax.config.update("jax_enable_compilation_cache", False)
    compilation_cache.reset_cache()
    if not os.environ.get("JAX_COMPILATION_CACHE_DIR"):
        compilation_cache.set_cache_dir(folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
