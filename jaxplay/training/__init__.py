"""The training loop that every method shares: rounds, evaluations, checkpoints and resuming."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
from etils import epath
from jax.experimental.compilation_cache import compilation_cache
from ml_collections import ConfigDict

from jaxplay.config import validate
from jaxplay.data import open_corpus, skipping_bad_records
from jaxplay.data.checksums import keeping_checksums
from jaxplay.devices import emulation, hosts
from jaxplay.devices.platforms import on_cpu
from jaxplay.devices.stopping import Stopper
from jaxplay.devices.tpus import Slice
from jaxplay.errors import UserError
from jaxplay.evaluation.catalogue import look_up
from jaxplay.progress import headline, progress
from jaxplay.runtime.checkpoint import Checkpoints, LoopState, checksums, restore_progress, save_progress
from jaxplay.runtime.method import Method
from jaxplay.runtime.metrics import Metrics
from jaxplay.runtime.origin import record_models
from jaxplay.runtime.run import OutOfSteps, Run
from jaxplay.runtime.samplers import Policy
from jaxplay.runtime.settings import EVAL_JUDGE
from jaxplay.sandbox import Sandbox
from jaxplay.storing import to_json
from jaxplay.training.evaluating import RunSuites
from jaxplay.workdir import Workdir
from jaxplay.workdir.inputs import Inputs
from jaxplay.workdir.metric_writers import require_wandb
from jaxplay.workdir.warning_log import keeping_warnings

_logger = logging.getLogger(__name__)


def train(config: ConfigDict, workdir: epath.PathLike, emulate: str | None = None) -> None:
    """Trains for `config.steps` updates, starting from the newest checkpoint in `workdir` if there is one.

    `emulate` names a TPU slice, such as "v6e-4", whose programs are then run on simulated CPU devices.
    """
    hardware = None if emulate is None else emulation.emulate(Slice.parse(emulate))
    settings, method, method_config = validate(config)
    for endpoint in settings.outside.values():
        endpoint.headers()  # A missing key should not wait for the first call.
    if settings.log.wandb:
        require_wandb()
    if hardware is None:
        hosts.join()
    run: Run | None = None
    folder, stopper = Workdir(workdir, writes=hosts.leads()), Stopper()
    with stopper.watching(), contextlib.ExitStack() as stack, stopper.announcing():
        sandbox = stack.enter_context(Sandbox(settings.sandbox))
        skipped = stack.enter_context(skipping_bad_records(settings.data.skip_bad_records))
        data_files = stack.enter_context(keeping_checksums(folder.writes))
        corpus: Sequence[str] = stack.enter_context(open_corpus(settings.data.corpus)) if settings.data.corpus else ()
        for spec in settings.eval.suites:
            look_up(spec)  # A mistyped name should not wait for a warm start or an index.
        with hosts.leader_first():
            stack.enter_context(
                folder.claim(config.to_dict(), [f"{method.section}.{key}" for key in ("eval.", *method.free_on_resume)])
            )
            _cache_compilations(settings.compilation_cache or str(folder.path / "compilation_cache"))
            save_warnings = stack.enter_context(keeping_warnings(folder, lambda: run.step if run else 0))
            inputs = Inputs.of(folder)
            if not isinstance(prepared := method.prepare(settings, method_config, folder), tuple):
                raise UserError(f"prepare must return (settings, config), not {prepared!r:.100}.")
        settings, given_config, method_config = prepared[0], method_config, prepared[1]
        suites = RunSuites(settings, method, given_config, folder, stack)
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
        policy = Policy(
            settings, hardware=hardware, held=method.held_models(settings, given_config), now=inputs.started
        )
        if folder.writes:
            outside_models = {
                role: name for role in settings.outside if role != EVAL_JUDGE and (name := settings.checkpoint_of(role))
            }
            record_models(folder, settings.model.name, policy.folder, outside_models)
        hosts.require_agreement("the config", to_json(config.to_dict()))  # It also waits for the slowest download.
        checkpoints = stack.enter_context(
            contextlib.closing(Checkpoints(folder.checkpoints, settings.checkpoint.keep, stopper.fail))
        )
        position = LoopState(0, method.state())
        if checkpoints.latest is not None:
            position = checkpoints.restore(checkpoints.latest, policy.roles, method.state)
            _logger.info("Resuming from step %d.", checkpoints.latest)
        checksums(policy.roles)  # So that the first save compiles nothing.
        with hosts.leader_first():
            position = restore_progress(folder, policy.roles.step, position)
        metrics = stack.enter_context(contextlib.closing(Metrics(folder, checkpoints.latest, settings.log.wandb)))
        metrics.log({"data/skipped": sum(skipped.values())} if settings.data.skip_bad_records else {})
        run = Run(settings, policy, sandbox, corpus, folder, metrics, suites.tasks)

        def take_stock() -> None:
            inputs.compare(folder, data_files)
            save_warnings()

        take_stock()
        loop = _Loop(run, method, method_config, position, suites, policy, checkpoints, metrics, stopper, take_stock)
        with progress("self-play", settings.steps, loop.status):
            asyncio.run(loop.play())
            run.activity = ""


@dataclass
class _Loop:
    run: Run
    method: Method
    config: Any
    position: LoopState
    suites: RunSuites
    policy: Policy
    checkpoints: Checkpoints
    metrics: Metrics
    stopper: Stopper
    take_stock: Callable[[], None]

    def status(self) -> tuple[int, str]:
        return self.run.step, f"{headline(self.metrics.latest)}  {self.run.task}{self.run.activity}"

    async def play(self) -> None:
        run, metrics, idle_rounds = self.run, self.metrics, 0
        self._saved = run.step
        if self.checkpoints.latest is None:
            await self._evaluate()
            metrics.end_round()
        while run.steps_left > 0:
            first_step = run.step
            await self._round()
            if run.step > first_step:
                idle_rounds = 0
                if self._due(run.settings.eval.every, first_step):
                    await self._evaluate()
                metrics.end_round()  # First, since a resumed run drops later rows but cannot make up missing ones.
                if self._due(run.settings.checkpoint.every, first_step):
                    self._save()
            elif run.kept:
                self._save()
            else:
                metrics.add("idle_rounds")
                if (idle_rounds := idle_rounds + 1) == run.settings.max_idle_rounds:
                    self._save()  # Nothing is wrong with the steps so far.
                    raise UserError(
                        f"{idle_rounds} rounds in a row gave nothing to train on. See the warnings above, and what the "
                        f"model wrote under {run.workdir.path}. Then bring back any server that is down, raise "
                        "max_idle_rounds, or change the model or the prompts."
                    )

    async def _round(self) -> None:
        run, position = self.run, self.position
        run.begin(position.round)
        traced = position.round == run.settings.log.profile_round
        with contextlib.suppress(OutOfSteps), _trace(self.metrics.board.folder) if traced else contextlib.nullcontext():
            state = await self.method.play_round(run, self.config, position.state)
            position.state = position.state if state is None else state
        self.method.check(position.state)  # A round that was cut short may have changed it in place.
        position.round += 1
        hosts.require_agreement(f"the method's state after round {run.round}", to_json((run.step, position.state)))
        self.checkpoints.check()
        self.take_stock()

    async def _evaluate(self) -> None:
        """The method's own `eval/score` comes before that of the suites."""
        run, state = self.run, self.position.state
        run.begin(self.position.round, evaluation=True)
        with self.metrics.timed("eval"):
            own = dict(await self.method.evaluate(run, self.config, state) or {})
            figures = await self.suites.figures(run, self.config, state) | own
        if run.step:  # A save may come next.
            self.method.check(state)
        self.metrics.log(figures)
        if figures and not run.step:
            self.metrics.open_row(0)
        if "eval/score" in figures:
            _logger.info("Step %d: the held-out score is %.3f.", run.step, self.metrics.latest["eval/score"])

    def _due(self, every: int, since: int) -> bool:
        return self.run.steps_left <= 0 or (every > 0 and self.run.step // every > since // every)

    def _save(self) -> None:
        with self.metrics.timed("checkpoint"), self.stopper.uninterrupted():
            if self.run.step == self._saved:
                save_progress(self.run.workdir, self.run.step, self.position)
            else:
                self.checkpoints.save(self.policy.roles, self.position)
        self._saved = self.run.step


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
