"""Scores one suite: attempts what is not saved yet, over all hosts, and saves as it goes."""

import contextlib
from dataclasses import replace
from typing import Any

from jaxplay.devices import hosts
from jaxplay.evaluation.kinds import Attempt
from jaxplay.evaluation.results import Results
from jaxplay.evaluation.suites import Suite
from jaxplay.evaluation.summaries import summarize
from jaxplay.runtime.jobs import Job, derive_seed
from jaxplay.runtime.run import Run
from jaxplay.sandbox import Sandbox

BATCHES_IN_A_PART = 8  # A part is saved when its slowest reply is done, so a smaller one would leave more slots idle.


async def score(run: Run, role: str, suite: Suite, results: Results) -> dict[str, Any]:
    """An attempt's randomness depends on its item and its sample alone, and not on what else is attempted."""
    attempts = hosts.gather(results.read() if hosts.leads() else {})[0]
    wanted = [(item, sample) for item in suite.chosen for sample in range(suite.samples)]
    pending = [key for key in wanted if key not in attempts or attempts[key].score is None]
    size = BATCHES_IN_A_PART * run.dispatcher.slots
    with contextlib.closing(Sandbox(limits := suite.kind.limits())) as own_sandbox:

        async def attempt(job: Job, key: tuple[int, int]) -> Attempt:
            job.seed, job.copy, item = derive_seed(run.settings.seed, "suite", *key), key[1], suite.items[key[0]]
            job.sandbox = job.sandbox if limits == job.sandbox.config else own_sandbox
            return replace(await suite.kind.attempt(run, job, item), item=key[0], sample=key[1], source=item.source)

        for start in range(0, len(pending), size):
            run.dispatcher.task = f"{suite.name} {len(wanted) - len(pending) + start}/{len(wanted)}: "
            made = await run.map(role, attempt, pending[start : start + size])
            if suite.judged:
                await suite.kind.judge(run, [(suite.items[each.item], each) for each in made])
            results.add(made)
            attempts |= {(each.item, each.sample): replace(each, messages=[]) for each in made}
    run.dispatcher.task = ""
    summary = {"suite": suite.name, "kind": suite.kind_name} | summarize([attempts[k] for k in wanted], suite.samples)
    if unscored := next((attempts[key] for key in wanted if attempts[key].score is None), None):
        summary["one_failure"] = unscored.note
    return summary
