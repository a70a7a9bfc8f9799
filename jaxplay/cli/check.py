"""`jaxplay check`."""

import argparse
import json
import logging
from functools import partial
from typing import Any

from jaxplay.cli.train import parse_overrides
from jaxplay.devices.tpus import GIB, Slice

_logger = logging.getLogger(__name__)


def add_commands(commands: Any, parse: Any) -> None:
    """`parse` reads a whole command line."""
    parser = commands.add_parser("check", help="find the mistakes in a command line before a slice is rented for it")
    parser.add_argument("words", nargs="+", metavar="ARGUMENT", help="after --, such as: -- train CONFIG --workdir DIR")
    parser.add_argument("--tpu", default="", metavar="SLICE", help="also check the fit, and model the cost")
    parser.add_argument("--offline", action="store_true", help="pass over buckets, the hub and the cost")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(command=partial(_check, parse))


def _check(parse: Any, args: argparse.Namespace) -> None:
    import jax
    from huggingface_hub import constants

    jax.config.update("jax_platforms", "cpu")
    constants.HF_HUB_OFFLINE |= args.offline
    job, report = parse(args.words), {"keys": [], "finished": False}
    if args.words[0] == "train":
        report |= _check_training(job, Slice.parse(args.tpu) if args.tpu else None, args.offline)
    elif args.words[0] == "eval":
        report |= _check_evaluation(job, args.offline)
    print(json.dumps(report) if args.json else "Nothing is amiss.")


def _check_training(job: argparse.Namespace, size: Any, offline: bool) -> dict[str, Any]:
    from jaxplay.simulation import Unmodelled, simulate
    from jaxplay.training.checking import Check

    overrides = parse_overrides(job.overrides)
    if offline and "://" in job.config:
        _logger.info("%s is not checked offline.", job.config)
        return {}
    check = Check(job.config, overrides, offline)
    report: dict[str, Any] = {"keys": check.keys()}
    check.data()
    if plan := check.plan(size):
        _logger.info("It fits on %s, in %.1f of %.1f GiB a chip.", size, plan.peak / GIB, size.hardware.memory / GIB)
    report["finished"] = check.is_finished(job.workdir)
    if plan and not offline and not report["finished"]:
        try:
            report |= simulate(plan, size, check.section)
            _logger.info("Modelled, not measured: %s hours, $%s on demand.", report["hours"], f"{report['dollars']:,}")
        except Unmodelled:
            _logger.info("There is no model of this run's hours and dollars.")
    return report


def _check_evaluation(job: argparse.Namespace, offline: bool) -> dict[str, Any]:
    from jaxplay.config import kinds_of
    from jaxplay.data import reading
    from jaxplay.endpoints import Server
    from jaxplay.training.checking import check_model, check_suites

    Server(key_variable=job.judge_key_variable).headers()
    with reading(job.skip_bad_records):  # A run in a bucket may bring its own search.
        has_search = bool(job.search) or job.model.startswith("gs://")
        check_suites(job.suite or (), kinds_of(), bool(job.judge), has_search, offline)
    for name in (job.model, job.judge):
        if name and not name.startswith(("http://", "https://")):
            check_model(name, offline)
    return {"keys": [job.judge_key_variable] if job.judge_key_variable else []}
