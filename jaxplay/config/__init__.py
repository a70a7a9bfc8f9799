"""ml-collections configs: their defaults, presets, overrides from the command line, and validation."""

import ast
import contextlib
import dataclasses
import difflib
import functools
import hashlib
import importlib.resources
import json
import sys
import traceback
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
from etils import epath
from ml_collections import ConfigDict

from jaxplay.configs import list_presets
from jaxplay.demo.known import knowing_programs
from jaxplay.demo.methods import METHODS as DEMOS
from jaxplay.errors import UserError
from jaxplay.evaluation.played import Environments
from jaxplay.evaluation.suites import Kind
from jaxplay.evaluation.verified import Choice, Code, Maths
from jaxplay.methods import fixed, scope, sesa, spade, unified_players
from jaxplay.parts.agent import AgentConfig
from jaxplay.runtime.method import Method
from jaxplay.runtime.settings import EVAL_JUDGE, FROZEN, Outside, Settings
from jaxplay.workdir import Workdir
from jaxplay.workdir.resuming import flatten

METHODS = {each.METHOD.section: each.METHOD for each in (spade, fixed, sesa, scope, unified_players)} | DEMOS


def default_config(method: str) -> ConfigDict:
    """Every key that a run has, at its default. `method` is a name, or a Python file that defines METHOD.

    The config is locked, so a mistyped key raises.
    """
    found = _method(method)
    outside = dict.fromkeys((*found.outside_roles, EVAL_JUDGE), Outside())
    settings = Settings(method, roles=dict(found.roles), outside=outside)
    config = ConfigDict(dataclasses.asdict(settings) | {found.section: dataclasses.asdict(found.config())})
    config.sampler.page_size = 0  # Left open, since it follows max_context.
    return config.lock()


def load_config(name: str, overrides: Mapping[str, str] | None = None) -> ConfigDict:
    """A preset, or a Python file with `get_config()`. `overrides` maps dotted keys to values as they are typed."""
    presets, path = list_presets(), epath.Path(name)
    if name in presets:
        source = (importlib.resources.files("jaxplay.configs") / f"{name}.py").read_bytes()
    elif path.exists() and not path.is_dir():
        source = path.read_bytes()
    else:
        raise UserError(f"{name} is neither a preset nor a file.{_nearest(name, presets)} See `jaxplay configs`.")
    with _blaming("config", name):
        config = getattr(_run_file(name, source), "get_config", lambda: None)()
    if not isinstance(config, ConfigDict):
        raise UserError(f"The config {name} must define get_config(), which returns an ml_collections.ConfigDict.")
    values = dict(flatten(config.to_dict()))
    for key, text in (overrides or {}).items():
        if key not in values:
            raise UserError(f"There is no setting {key}.{_nearest(key, values)}")
        config.update_from_flattened_dict({key: _parse(key, text, values[key])})
    return config


def validate(config: ConfigDict) -> tuple[Settings, Method, Any]:
    """The common settings, the method and its own settings, each checked and frozen."""
    values = config.to_dict()
    name = values.get("method", "")
    method, known = _method(name), dict(flatten(default_config(name).to_dict()))
    for key, _ in flatten(values):
        if key not in known:
            raise UserError(f"There is no setting {key} for the method {name}.{_nearest(key, known)}")
    section = values.pop(method.section, {})
    settings = _convert(values, Settings, "config")
    if not settings.trained_weights:
        raise UserError(f"Every role is {FROZEN!r}, so there is nothing to train.")
    own = _convert(section, method.config, f"config.{method.section}")
    if settings.max_staleness and method.updates_in_a_round(own) < 2:
        raise UserError(f"A round of {name} makes one update, so no episode can lag. Leave max_staleness at 0.")
    return knowing_programs(settings, own) if name in DEMOS else settings, method, own


def stored_method(workdir: Workdir, file: str = "") -> tuple[Method, Any] | None:
    """A run's method with its settings. None for one in a user's file, which is run only if `file` names it."""
    values = json.loads(workdir.config.read_text())
    if not (method := _load_method(file) if file else METHODS.get(values["method"])):
        return None
    if file and method.section not in values:
        raise UserError(f"{file} defines the method {method.section}, but this run's method is {values['method']}.")
    return method, _convert(values.get(method.section, {}), method.config, f"{workdir.config}: {method.section}")


def kinds_of(method: Method | None = None, config: Any = None) -> dict[str, Kind]:
    """Each kind of suite, as the method attempts it, or else as the published method that brought it does."""
    kinds = [Maths(), Choice(), Code(), Environments(agent=config if isinstance(config, AgentConfig) else None)]
    for each in (fixed, unified_players, scope, sesa):  # So `qa` is SESA's.
        kinds += each.METHOD.kinds(each.METHOD.config())
    return {kind.NAME: kind for kind in (*kinds, *(method.kinds(config) if method else ()))}


def instances_in(value: Any, kind: type) -> Iterator[Any]:
    """Within nested settings, such as every `Server`."""
    if isinstance(value, kind):
        yield value
    members = value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else ()
    for member in vars(value).values() if dataclasses.is_dataclass(value) else members:
        yield from instances_in(member, kind)


def _method(name: str) -> Method:
    if name.endswith(".py"):
        return _load_method(name)
    if name not in METHODS:
        raise UserError(f"There is no method {name!r}. Name a .py file of your own, or one of {', '.join(METHODS)}.")
    return METHODS[name]


def _load_method(name: str) -> Method:
    try:
        source = epath.Path(name).expanduser().read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read the method {name}: {error.strerror or error}.") from error
    with _blaming("method", name):
        method = getattr(_run_file(name, source), "METHOD", None)
    if not isinstance(method, Method):
        raise UserError(f"{name} must define METHOD = jaxplay.Method(...).")
    return method


@functools.cache
def _run_file(name: str, source: bytes) -> types.ModuleType:
    """Runs a user's own Python file, once for each text. A model's text never comes here.

    The module has the same name on every host, so that its classes can pass between them.
    """
    module = types.ModuleType(f"jaxplay_file_{hashlib.sha256(source).hexdigest()[:16]}")
    module.__file__, sys.modules[module.__name__] = name, module
    exec(compile(source, name, "exec"), vars(module))
    return module


@contextlib.contextmanager
def _blaming(what: str, name: str) -> Iterator[None]:
    """Reports an error with the line of the file `name` at which it arose."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == name]
        place = f" (line {lines[-1]})" if lines else ""
        raise UserError(f"The {what} {name} failed with {type(error).__name__}: {error}{place}") from error


def _convert(values: Mapping[str, Any], kind: type, where: str) -> Any:
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        raise UserError(f"In {where}{place.rstrip('`')}: {problem}") from error


def _parse(key: str, text: str, current: Any) -> Any:
    try:
        if isinstance(current, bool):
            return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
        if isinstance(current, str | int | float):
            return type(current)(text)
        if text.startswith(("(", "[")):
            return tuple(ast.literal_eval(text if "," in text or len(text) == 2 else f"[{text[1:-1]}]"))
        element = int if current is None else type(current[0]) if current else str
        return tuple(element(part.strip()) for part in text.split(",") if part.strip())
    except (KeyError, ValueError, SyntaxError, TypeError):
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}.get(type(current), "a list")
        raise UserError(f"{key} must be {wanted}, but it was given {text!r}.") from None


def _nearest(name: str, known: Iterable[str]) -> str:
    known = list(known)
    nearest = [key for key in known if key.endswith(f".{name}")] or difflib.get_close_matches(name, known, 1, 0.5)
    return f" Did you mean {nearest[0]}?" if nearest else ""
