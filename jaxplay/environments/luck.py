"""Makes a twin of a program in which moves cannot stir the luck, so that a lucky play does not look like a good one."""

import ast

from jaxplay.environments.measures import parsed
from jaxplay.sandbox.program import FILENAME

_DRAWS = {"random", "randint", "randrange", "uniform", "choice", "choices", "sample", "shuffle", "getrandbits", "gauss"}

# Runs in the sandbox. Within step(), each place that draws has a stream of its own, which starts over at every turn.
_STEADY = f"""
def _steady():
    import _random, random, sys
    streams, turn = {{}}, None

    def stream(rng):
        nonlocal turn
        frame, own = sys._getframe(), []
        while frame := frame.f_back:
            own += [frame] * (frame.f_code.co_filename == {FILENAME!r})
        if "step" not in [each.f_code.co_name for each in own]:
            return rng
        if turn is not own[-1]:
            turn = own[-1]
            streams.clear()
        place = own[0].f_lineno, own[0].f_lasti
        if (rng, place) not in streams:
            streams[rng, place] = _random.Random(hash((rng.getstate()[1], place)))
        return streams[rng, place]

    random.Random.random = lambda rng: _random.Random.random(stream(rng))
    random.Random.getrandbits = lambda rng, bits: _random.Random.getrandbits(stream(rng), bits)
    random.random, random.getrandbits = random._inst.random, random._inst.getrandbits
_steady()
"""


def steadied(code: str) -> str:
    """The twin. Its resets are the program's own, and it never runs outside the sandbox."""
    return f"exec(compile({_STEADY!r}, '<luck>', 'exec'), {{}})\nexec(compile({code!r}, {FILENAME!r}, 'exec'))"


def draws_in_play(code: str) -> bool:
    """Whether step(), or a function that it names, draws a random number."""
    functions = [node for node in ast.walk(parsed(code)) if isinstance(node, ast.FunctionDef)]
    named = {"step"}
    while reached := [each for each in functions if each.name in named]:
        functions = [each for each in functions if each not in reached]
        named |= {getattr(n, "id", None) or getattr(n, "attr", "") for each in reached for n in ast.walk(each)}
    return bool(named & _DRAWS)
