"""The programs of the demos' worlds. They only calculate, so they alone run where the sandbox cannot confine them."""

import ast
import contextlib
import dataclasses
import json
import re
from functools import cache
from typing import Any

from jaxplay.demo import corridors, desks
from jaxplay.demo.sum_demonstrations import CHECKS, HEAD, TAIL
from jaxplay.demo.world import CLOSE, OPEN
from jaxplay.environments.luck import steadied
from jaxplay.runtime.settings import Settings
from jaxplay.sandbox import SandboxConfig

_SUM = r"(?:[-+/() 0-9]|\*(?!\*))*"
_CHECK = "|".join(re.escape(check).replace(r"\{\}", _SUM) for check in CHECKS)
_VERIFIER = rf"{re.escape(HEAD.removeprefix(OPEN))}(?:{_CHECK})*{re.escape(TAIL.removesuffix(CLOSE))}"


class DemoSandbox(SandboxConfig):
    KNOWS_PROGRAMS = True

    def knows(self, code: str, call: str | None, args: str) -> bool:
        """A program that is given a `call` is jaxplay's own, and what a model wrote is then among its arguments."""
        match call, json.loads(args):
            case None, _:
                return _is_game(code) or bool(re.fullmatch(rf"print\({_SUM}\)", code.strip()))
            case "verdict", [str(verifier), *_]:
                return bool(re.fullmatch(_VERIFIER, verifier.strip()))
        return False


def knowing_programs(settings: Settings, config: Any) -> Settings:
    """Only for a demo with nothing of the user's that could bring in other programs. Any other is refused as usual."""
    foreign = settings.model.name, settings.eval.suites, getattr(config.eval, "programs", "")
    if settings.sandbox.on_missing_layer != "demo" or any(foreign) or any(map(settings.is_outside, settings.outside)):
        return settings
    return dataclasses.replace(settings, sandbox=DemoSandbox(**dataclasses.asdict(settings.sandbox)))


def _is_game(code: str) -> bool:
    """A corridor or a desk, or the twin that the guards make of one."""
    with contextlib.suppress(ValueError, SyntaxError):
        if (twin := re.search(r"\nexec\(compile\(('.*'), '<program>'", code)) and (own := ast.literal_eval(twin[1])):
            return isinstance(own, str) and code == steadied(own) and _is_game(own)
    header, mark, body = code.strip().partition(":\n")
    return body in _bodies().get(header + mark, ())


@cache
def _bodies() -> dict[str, set[str]]:
    """By the header that they may follow."""
    of_corridors, of_desks = set(corridors.corridors()), {"".join(desk.parts) for desk in desks.desks()}
    worlds = (corridors, of_corridors), (desks, of_desks)
    return {world.header(place): bodies for world, bodies in worlds for place in world.PLACES}
