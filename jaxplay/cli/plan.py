"""`jaxplay plan`."""

import argparse
import json
import logging
from typing import Any

from jaxplay.cli.train import add_config_command, parse_overrides
from jaxplay.devices.tpus import GIB, Slice
from jaxplay.errors import UserError

_logger = logging.getLogger(__name__)


def add_commands(commands: Any) -> None:
    parser = add_config_command(commands, "plan", "see whether a run fits on a TPU slice, with no TPU")
    parser.add_argument("--tpu", required=True, metavar="SLICE", help="such as v6e-32")
    parser.add_argument("--lower", action="store_true", help="also build every program for the slice, at full size")
    parser.add_argument("--compile", action="store_true", help="ask the real TPU compiler too; takes minutes")
    parser.add_argument("--simulate", action="store_true", help="model a SPADE run's hours and dollars; takes minutes")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of the simulated games (default: 0)")
    parser.add_argument("--reply-tokens", type=int, default=450, metavar="N", help="their mean reply (default: 450)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(command=_plan)


def _plan(args: argparse.Namespace) -> None:
    size, overrides = Slice.parse(args.tpu), parse_overrides(args.overrides)
    if args.seed < 0 or args.reply_tokens < 1:
        raise UserError("--seed must be at least 0, and --reply-tokens at least 1.")

    import jax

    from jaxplay.config import load_config, validate
    from jaxplay.models.huggingface import find_config
    from jaxplay.runtime.planning import Extras, fit, smallest_slice

    jax.config.update("jax_platforms", "cpu")
    settings, method, method_config = validate(load_config(args.config, overrides))
    model, outside_models = find_config(settings.model.name), tuple(map(find_config, settings.outside_checkpoints))
    extras = Extras.of(method.held_models(settings, method_config))
    plan = fit(settings, model, size.hardware, outside_models, extras)
    smallest = smallest_slice(settings, model, size.generation, outside_models, extras)
    limit = size.hardware.memory or 0
    report: dict[str, Any] = {
        "tpu": str(size),
        "fits": plan.fits,
        "peak_gib": _gib(plan.peak),
        "limit_gib": _gib(limit),
        "phases": {phase: {k: _gib(v) for k, v in parts.items()} for phase, parts in plan.phases.items()},
        "episodes_at_once": plan.episodes_at_once,
        "smallest_slice": smallest and str(smallest),
        "settings": plan.choices,
        "kernels": plan.kernels,
    }
    problem = None if plan.fits else plan.shortfall()
    if args.lower:
        report["lowered"] = _lower(plan)
    if args.compile and plan.peak < 1.25 * limit:  # Near the limit, the compiler has the last word.
        problem = _compile(plan, size, report)
    elif plan.fits and plan.tight:
        _logger.warning("This is within the estimate's error of the limit. Confirm it with --compile.")
    elif problem:
        problem += f" The smallest {size.generation} slice that fits is {smallest}." if smallest else ""
    if args.simulate and not problem:
        from jaxplay.simulation import simulate

        report |= simulate(plan, size, method_config, args.seed, args.reply_tokens)
    print(json.dumps(report) if args.json else _text(report))
    if problem:
        raise UserError(f"{args.config} does not fit on {size}. {problem}")


def _lower(plan: Any) -> list[str]:
    from jaxplay.runtime.planning.lowering import abstract_mesh, lower_programs

    names: list[str] = []
    for name, _, _ in lower_programs(plan, abstract_mesh(plan), every_shape=True):
        if name not in names:
            names.append(name)
            _logger.info("Lowered the %s.", name)
    return names


def _compile(plan: Any, size: Slice, report: dict[str, Any]) -> str | None:
    from jaxplay.runtime.planning.compiler import compile_programs

    problem, peaks = None, {}
    for compiled in compile_programs(plan, size):
        peaks[compiled.name] = compiled.peak and _gib(compiled.peak)
        _logger.info("Compiled the %s: %s GiB.", compiled.name, peaks[compiled.name] or "too many")
        if compiled.peak is None or compiled.peak > plan.hardware.memory:
            cause = compiled.program if compiled.peak is None else f"it needs {peaks[compiled.name]} GiB"
            problem = f"The compiler finds the {compiled.name} too large: {cause}. Try the next larger slice."
    report |= {"compiled_gib": peaks, "estimate_gib": report["peak_gib"], "fits": problem is None}
    if None not in peaks.values():
        report["peak_gib"] = max(filter(None, peaks.values()), default=0)
    return problem


def _gib(count: int) -> float:
    return round(count / GIB, 2)


def _text(report: dict[str, Any]) -> str:
    phases = report["phases"]
    lines = [f"{'GiB a chip':16}" + "".join(f"{phase:>12}" for phase in phases)]
    for part in sorted({part for parts in phases.values() for part in parts}, reverse=True):
        cells = (f"{parts[part]:12.2f}" if part in parts else " " * 12 for parts in phases.values())
        lines.append(f"{part.replace('_', ' '):16}" + "".join(cells).rstrip())
    lines.append(f"{'total':16}" + "".join(f"{sum(parts.values()):12.2f}" for parts in phases.values()))
    lines += [
        "",
        "Chosen: " + ", ".join(f"{key}={value}" for key, value in report["settings"].items()),
        "Kernels: " + ", ".join(f"{use}: {kernel}" for use, kernel in report["kernels"].items()),
        *([f"Lowered: {', '.join(report['lowered'])}"] if "lowered" in report else []),
        f"Episodes at once, at the full context: {report['episodes_at_once']}",
        f"Smallest slice of this generation: {report['smallest_slice'] or 'none'}",
        f"{'Fits' if report['fits'] else 'Does not fit'}: {report['peak_gib']} of {report['limit_gib']} GiB",
    ]
    if "hours" in report:
        causes = ", ".join(f"{cause} {hours}" for cause, hours in report["hours_by_cause"].items())
        lines += [
            f"Modelled, not measured: {report['hours']} hours, ${report['dollars']:,} on demand",
            f"Hours: {causes}",
        ]
    return "\n".join(lines)
