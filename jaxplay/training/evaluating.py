"""`eval.suites`: the suites that a run scores at each evaluation."""

import contextlib
import logging
from typing import Any

from jaxplay.errors import UserError
from jaxplay.evaluation.results import Results, manifest_of
from jaxplay.evaluation.scoring import score
from jaxplay.evaluation.suites import open_suites
from jaxplay.methods import sesa
from jaxplay.methods.sesa.round import bank_of
from jaxplay.parts.scores import mean
from jaxplay.parts.search.held_out import self_judged
from jaxplay.runtime.method import Method
from jaxplay.runtime.run import Run
from jaxplay.runtime.settings import EVAL_JUDGE, Settings
from jaxplay.workdir import Workdir

_logger = logging.getLogger(__name__)


class RunSuites:
    def __init__(
        self, settings: Settings, method: Method, config: Any, workdir: Workdir, stack: contextlib.ExitStack
    ) -> None:
        """`config` is the method's section, as the user gave it."""
        self._role, judge = method.evaluated_role, settings.is_outside(EVAL_JUDGE) or "judge" in settings.roles
        if settings.eval.suites and settings.roles and self._role not in settings.roles:
            raise UserError(f"eval.suites needs the method's evaluated_role to be one of {', '.join(settings.roles)}.")
        self._suites = open_suites(
            settings.eval,
            settings.sandbox,
            stack,
            has_judge=judge,
            method_config=config,
            workdir=workdir,
            in_training=True,
        )

    @property
    def tasks(self) -> list[str]:
        """The text of every item, which training must leave out. That of an environment is its program."""
        return [
            item.answer if each.kind_name == "environments" else item.text
            for each in self._suites
            for item in each.items
        ]

    async def metrics(self, run: Run, loaded: Any, state: Any) -> dict[str, float]:
        """`eval/score` is the mean over the suites. What an earlier try at this step saved was of other weights."""
        folder, suites, metrics = f"evals/step_{run.step:05d}", list(self._suites), dict[str, float]()
        if not suites:
            return {}
        if isinstance(loaded, sesa.Sesa) and loaded.config.use_bank:
            suites += [each.with_bank(bank_of(loaded, state), loaded.embedder) for each in suites if each.takes_cards]
        run.workdir.remove(folder)
        for suite in suites:
            results, label = (
                Results(run.workdir, f"{folder}/{suite.name}"),
                {"self_judged": suite.judged and self_judged(run)},
            )
            if run.workdir.writes:
                results.claim(
                    manifest_of(suite, {"model": f"{run.workdir.path}, step {run.step}", "seed": run.settings.seed})
                )
            results.summarize(summary := await score(run, self._role, suite, results) | label)
            metrics |= {f"eval/{suite.name}/{name}": value for name, value in _flat(summary).items()}
            if summary["unscored"]:
                _logger.warning(
                    "Step %d: %d attempts at %s have no score. One: %s",
                    run.step,
                    summary["unscored"],
                    suite.name,
                    summary["one_failure"],
                )
        scores = [metrics.get(f"eval/{suite.name}/score") for suite in self._suites]
        return metrics | ({} if None in scores else {"eval/score": mean(score or 0 for score in scores)})


def _flat(summary: dict[str, Any]) -> dict[str, float]:
    metrics: dict[str, float] = {
        name: summary[name] for name in ("score", "low", "high", "cut_off", "unscored") if name in summary
    }
    metrics |= {f"score/{name}": each["score"] for name, each in summary.get("sets", {}).items()}
    metrics |= {f"pass_at_{k}": each["score"] for k, each in summary.get("pass_at", {}).items()}
    metrics |= {"exact_match": summary["exact_match"]["score"]} if "exact_match" in summary else {}
    return metrics | ({"self_judged": 1} if summary["self_judged"] else {})
