"""`jaxplay eval`: scores a model outside a run."""

import asyncio
import contextlib
import hashlib
import json
import logging
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from jaxplay.data import skipping_bad_records
from jaxplay.devices import hosts
from jaxplay.devices.stopping import Stopper
from jaxplay.errors import UserError, require_at_least
from jaxplay.evaluation.results import DIGEST, Results, manifest_of
from jaxplay.evaluation.scoring import score
from jaxplay.evaluation.suites import Suite, open_suites
from jaxplay.inference import ROLE, InferenceModel
from jaxplay.methods.sesa.settings import SesaConfig
from jaxplay.models import find_model
from jaxplay.models.identity import model_digest
from jaxplay.parts.skills import Bank, read_cards
from jaxplay.progress import progress
from jaxplay.retrieval import open_embedder
from jaxplay.runtime.metrics import Metrics
from jaxplay.runtime.run import Run
from jaxplay.runtime.settings import EVAL_JUDGE, EvalSettings, Outside
from jaxplay.sandbox import Sandbox, SandboxConfig
from jaxplay.workdir import Workdir

PROMPT_ROOM = 8192  # Tokens of context beyond the longest reply.

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    model: str
    options: EvalSettings
    out: str = ""
    role: str | None = None
    step: int | None = None
    seed: int = 0
    judge: Outside = field(default_factory=Outside)
    bank: str = ""  # By default, the run's.
    embedder: str = ""
    batch_size: int = 0
    max_context: int = 0
    skip_bad_records: bool = False
    sandbox: SandboxConfig = field(default_factory=SandboxConfig)

    def __post_init__(self) -> None:
        require_at_least(0, self, "seed", "batch_size", "max_context")


def evaluate(request: Request) -> Iterator[dict[str, Any]]:
    """Yields each suite's summary, on every host."""
    request.judge.headers()
    hosts.join()
    stopper, subject = Stopper(), InferenceModel.find(request.model, request.role, request.step)
    with stopper.watching(), contextlib.ExitStack() as stack, stopper.announcing():
        sandbox = stack.enter_context(Sandbox(request.sandbox))
        with skipping_bad_records(request.skip_bad_records) as skipped:
            suites = _suites(request, subject, stack)
        wanted = max(suite.kind.chat.max_tokens for suite in suites) + PROMPT_ROOM
        judges = {EVAL_JUDGE: request.judge} if any(suite.judged for suite in suites) else {}
        settings = subject.settings(
            request.max_context, request.batch_size, wanted, seed=request.seed, outside=judges, sandbox=request.sandbox
        )
        common: dict[str, Any] = {
            "model": subject.identity,
            "seed": request.seed,
            "max_context": settings.sampler.max_context,
        }
        out = Workdir(request.out or _default_out(request, common), writes=hosts.leads())
        out.lock(stack, "evaluation")
        if out.writes:
            common["model"] += DIGEST + subject.digest
            judge = "".join(
                name + DIGEST + model_digest(find_model(name)) for name in settings.outside_checkpoints
            )  # One, or none.
            for suite in suites:
                conditions = common | _aids(request, suite) | ({"judge": judge} if judge and suite.judged else {})
                Results(out, suite.name).claim(manifest_of(suite, conditions))
        _logger.info("The replies go to %s.", out.path)
        unwritten = Metrics(Workdir(out.path, writes=False), None)
        run, done = Run(settings, *subject.open(settings), sandbox, out, unwritten), 0
        for suite in suites:
            results, aids = Results(out, suite.name), _aids(request, suite)
            with progress("eval", len(suites), lambda: (done, run.dispatcher.task + run.dispatcher.activity)):  # noqa: B023
                summary = asyncio.run(score(run, ROLE, suite, results)) | {
                    "judge": aids["judge"],
                    "out": str(results.path),
                }
                done, run.dispatcher.activity = done + 1, ""
            starts = (request.model, subject.trained.base_name if subject.trained else "")
            summary |= {
                "self_judged": suite.judged and bool(request.judge.checkpoint) and request.judge.checkpoint in starts
            }
            results.summarize(summary := summary | ({"skipped_records": sum(skipped.values())} if skipped else {}))
            if "score" not in summary:
                raise UserError(
                    f"Nothing in {suite.name} could be scored: {summary['one_failure']}. The same command tries again."
                )
            yield summary


def _suites(request: Request, subject: InferenceModel, stack: contextlib.ExitStack) -> list[Suite]:
    """Where there is a bank, each suite that searches for short answers comes again with it."""
    workdir, config = subject.trained.workdir if subject.trained else None, subject.method_config
    has_judge = bool(request.judge.url or request.judge.checkpoint)
    suites = open_suites(
        request.options, request.sandbox, stack, has_judge=has_judge, method_config=config, workdir=workdir
    )
    searching, own = (
        [suite for suite in suites if suite.takes_cards],
        workdir.path / "skill_bank.jsonl" if workdir else None,
    )
    if request.bank and not searching:
        raise UserError("--bank needs a qa suite, and something to search.")
    if searching and (file := request.bank or (str(own) if own and own.exists() and own.read_text().strip() else "")):
        (bank := Bank()).add(read_cards(file, "--bank"))
        embedder = open_embedder(request.embedder or searching[0].kind.own(SesaConfig).bank.embedder)
        suites += [suite.with_bank(bank, embedder) for suite in searching]
    return suites


def _aids(request: Request, suite: Suite) -> dict[str, Any]:
    """What besides the model has a part in the suite's scores. A server may move."""
    judge, aids = request.judge, {}
    if suite.kind.search_corpus and suite.kind.JUDGE != "never":
        aids["search"] = "a server" if "http" in request.options.search[:4] else request.options.search or "the run's"
    if suite.bank:
        aids |= {"bank": suite.bank, "embedder": request.embedder}
    return aids | {"judge": (judge.checkpoint or judge.model or judge.shown_url) if suite.judged else ""}


def _default_out(request: Request, common: dict[str, Any]) -> str:
    """The same command finds it again, and one with other settings gets another."""
    options = {
        key: value for key, value in asdict(request.options).items() if key not in ("suites", "limit", "samples")
    }
    settings = json.dumps([common, options, asdict(request.judge), request.bank, request.embedder])
    name = re.sub(r"[^\w.-]+", "_", request.model.rstrip("/").rpartition("/")[2])
    return f"evals/{name}-{hashlib.blake2b(settings.encode(), digest_size=3).hexdigest()}"
