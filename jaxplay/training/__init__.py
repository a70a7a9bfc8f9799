"""Starts a run, or resumes it."""

import asyncio
import contextlib
import logging
from contextlib import closing
from functools import cache, partial
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from jaxplay.config import instances_in, validate
from jaxplay.data import open_corpus, reading
from jaxplay.devices import emulation, hosts
from jaxplay.devices.platforms import cache_compilations
from jaxplay.devices.stopping import TERMINATED, Stopper
from jaxplay.devices.tpus import Slice
from jaxplay.devices.watchdog import Watchdog
from jaxplay.endpoints import LONGEST_ASKED_PAUSE, Server
from jaxplay.errors import UserError
from jaxplay.evaluation.catalogue import look_up
from jaxplay.progress import progress
from jaxplay.runtime.checkpoint import Checkpoints, LoopState, checksums, restore_progress
from jaxplay.runtime.method import Method
from jaxplay.runtime.metrics import Metrics
from jaxplay.runtime.opening import Opener, open_models
from jaxplay.runtime.origin import record_models
from jaxplay.runtime.run import Run
from jaxplay.runtime.settings import Settings
from jaxplay.runtime.weights import WeightStore
from jaxplay.sandbox import Sandbox
from jaxplay.storing import to_json
from jaxplay.training.evaluating import RunSuites
from jaxplay.training.loop import Loop
from jaxplay.workdir import Workdir
from jaxplay.workdir.archives import Archives
from jaxplay.workdir.inputs import Inputs
from jaxplay.workdir.metric_writers import require_wandb
from jaxplay.workdir.status import StatusKeeper
from jaxplay.workdir.warning_log import keeping_warnings

_logger = logging.getLogger(__name__)


def train(config: ConfigDict, workdir: epath.PathLike, emulate: str | None = None) -> None:
    """Trains for `config.steps` updates, starting from the newest checkpoint in `workdir` if there is one.

    `emulate` names a TPU slice, such as "v6e-4", whose programs are then run on simulated CPU devices.
    """
    train_on(open_models, config, workdir, emulate)


def train_on(opener: Opener, config: ConfigDict, workdir: epath.PathLike, emulate: str | None = None) -> None:
    """Resolves the config, opens what it names with `opener`, and loops."""
    hardware = None if emulate is None else emulation.emulate(Slice.parse(emulate))
    settings, method, section = validate(config)
    _check_outside_services(settings)
    run: Run | None = None
    with contextlib.ExitStack() as outer:
        watchdog = outer.enter_context(Watchdog(_patience(settings, section)))
        if hardware is None:
            hosts.join()
        folder, stopper = Workdir(workdir, writes=hosts.leads()), Stopper()
        outer.enter_context(stopper.watching())
        stack = outer.enter_context(contextlib.ExitStack())
        outer.enter_context(stopper.announcing())
        # The sandbox and the data come first: a mistake in them should not wait for a warm start or an index.
        open_sandbox = cache(lambda limits: stack.enter_context(Sandbox(limits)))
        open_sandbox(settings.sandbox)
        read = stack.enter_context(reading(settings.data.skip_bad_records, keep_checksums=folder.writes))
        corpus = cache(lambda source: stack.enter_context(open_corpus(source)) if source else ())
        corpus(settings.data.corpus)
        for spec in settings.eval.suites:
            look_up(spec)

        with hosts.leader_first():
            stack.enter_context(folder.claim(config.to_dict(), method.free_keys))
            status = _keep_status(folder, settings, watchdog, stopper, stack)
            cached = settings.compilation_cache or str(folder.path / "compilation_cache")
            cache_compilations(cached + "/with_engines" * (settings.cache_engines and cached != "off"))
            save_warnings = stack.enter_context(keeping_warnings(folder, lambda: run.step if run else 0))
            inputs = Inputs.of(folder)
            settings, prepared = _prepare(method, settings, section, folder)
            status.steps = settings.steps

        sandbox = open_sandbox(settings.sandbox)
        suites = RunSuites(settings, method, section, prepared, folder, stack)
        held = method.held_models(settings, section)
        weights, samplers = opener(settings, hardware=hardware, held=held, now=inputs.started)
        if folder.writes:
            record_models(folder, settings, weights.folder)
        hosts.require_agreement("the config", to_json(config.to_dict()))  # It also waits for the slowest download.
        checkpoints = stack.enter_context(
            closing(Checkpoints(folder.checkpoints, settings.checkpoint.keep, stopper.fail))
        )
        loop_state = _resume(checkpoints, weights, method, folder)
        metrics = stack.enter_context(closing(Metrics(folder, checkpoints.latest, settings.log.wandb)))
        metrics.log({"data/skipped": sum(read.skipped.values())} if settings.data.skip_bad_records else {})
        run = Run(settings, weights, samplers, sandbox, folder, metrics, corpus(settings.data.corpus), suites.tasks)

        archives = Archives(folder, settings.log.archive_mib if folder.writes else 0)

        def take_stock() -> None:
            inputs.compare(folder, read.checksums)
            archives.thin()
            save_warnings()
            status.reached(weights.step)

        take_stock()
        status.activity = lambda: f"round {run.round}: {run.dispatcher.task}{run.dispatcher.activity}"
        loop = Loop(run, method, prepared, loop_state, suites, checkpoints, metrics, stopper, take_stock)
        with progress("self-play", settings.steps, loop.status):
            asyncio.run(loop.play())
            run.dispatcher.activity = ""


def _patience(settings: Settings, section: Any) -> float:
    """In minutes. One call to an endpoint may take as long as its own limit."""
    servers = [each for each in instances_in((settings, section), Server) if each.url]
    calls = [(each.timeout_seconds + LONGEST_ASKED_PAUSE) / 60 for each in servers]
    return settings.max_stall_minutes and max([settings.max_stall_minutes, *calls])


def _keep_status(
    folder: Workdir, settings: Settings, watchdog: Watchdog, stopper: Stopper, stack: contextlib.ExitStack
) -> StatusKeeper:
    keeper = StatusKeeper(folder, settings.steps, lambda: watchdog.idle_seconds)
    watchdog.on_hang = partial(keeper.end, "stalled")
    stopper.on_stop = lambda status, message: keeper.end("stalled" if status == TERMINATED else "failed", message)
    stack.enter_context(keeper.beating())
    return keeper


def _check_outside_services(settings: Settings) -> None:
    """A missing key should not wait for the first call."""
    for endpoint in settings.outside.values():
        endpoint.headers()
    if settings.log.wandb:
        require_wandb()


def _prepare(method: Method, settings: Settings, section: Any, folder: Workdir) -> tuple[Settings, Any]:
    if not isinstance(prepared := method.prepare(settings, section, folder), tuple):
        raise UserError(f"prepare must return (settings, config), not {prepared!r:.100}.")
    if (name := prepared[0].model.name) and Workdir(name).checkpoints.exists():
        raise UserError(
            f"model.name={name} is a run's workdir. Its weights may move on, and the KL term needs a start that stays "
            "fixed. Make one with `jaxplay export`, or take a demo's warm_start folder."
        )
    return prepared


def _resume(checkpoints: Checkpoints, weights: WeightStore, method: Method, folder: Workdir) -> LoopState:
    loop_state = LoopState(0, method.state())
    if checkpoints.latest is not None:
        loop_state = checkpoints.restore(checkpoints.latest, weights, method.state)
        _logger.info("Resuming from step %d.", checkpoints.latest)
    checksums(weights)  # So that the first save compiles nothing.
    with hosts.leader_first():
        return restore_progress(folder, weights.step, loop_state)
