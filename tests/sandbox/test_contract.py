"""What an environment program and a one-shot program can rely on."""

import asyncio

import pytest

from jaxplay.sandbox import FaultKind, Result, Sandbox, SandboxConfig, Step

METHODS = """
    def reset(self, seed=None):
        return f"{type(self).__name__} {getattr(self, 'max_turns', 'unset')}", {}
    def step(self, action):
        return str(len(action)), 0.5, action == "win", False, {}
"""
DICE = """
AT_IMPORT = random.random(), np.random.rand()
class DiceEnv:
    def __init__(self):
        self.built = random.random(), np.random.rand()
    def reset(self, seed=None):
        return str([AT_IMPORT, self.built, list({"a", "b", "c", "d", "e"})]), {}
    def step(self, action):
        return str([random.random(), numpy.random.rand()]), 0, False, False, {}
"""


@pytest.fixture(scope="module")
def scientific():
    with Sandbox(SandboxConfig(on_missing_layer="warn")) as pool:
        yield pool


def test_an_episode_runs_to_its_end(play):
    steps = play("class MazeEnv:" + METHODS, "left", "win")
    assert steps == [Step("MazeEnv unset"), Step("4", 0.5), Step("3", 0.5, terminated=True)]
    assert [step.done for step in steps] == [False, False, True]


def test_the_first_env_class_is_played_and_the_module_is_not_main(play):
    code = f"class Env: pass\nNotAnEnv = 3\nclass ZooEnv(Env):{METHODS}class AntEnv:{METHODS}"
    assert play(code + "if __name__ == '__main__': 1 / 0")[0] == Step("ZooEnv unset")


USES_HELPER = "class Game:\n    def __init__(self): self.air = AirEnv()"
STUBS = "\n    def reset(self, seed=None): ...\n    def step(self, action): raise NotImplementedError\n"


@pytest.mark.parametrize(
    "code",
    [
        "class Game:" + METHODS,
        "class AirEnv:\n    def __init__(self, gain, leak): ...\nclass Game:" + METHODS,
        "class AirEnv: pass\n" + USES_HELPER + METHODS,
        "class AirEnv:" + STUBS + USES_HELPER + METHODS,
        "class AirEnv:\n    def reset(self): ...\n    def step(self, a, b): ...\nclass Game:" + METHODS,
        "class BaseEnv:" + STUBS + "class Game(BaseEnv):" + METHODS,
        "class BaseEnv:" + METHODS + "class Game(BaseEnv): pass",
        "import typing\nclass AnyEnv(typing.Protocol):" + STUBS + "class Game:" + METHODS,
        "class Game:" + METHODS + "def make_Env(size): ...",
        "def MadeEnv():\n  class Game:" + METHODS + "  return Game()",
    ],
)
def test_the_game_is_told_from_its_helpers_and_bases_whatever_its_name(play, code):
    assert play(code)[0] == Step("Game unset")


@pytest.mark.parametrize(("own", "expected"), [("3", 3), ("99", 7), ("None", 7), ("-1", 7), ("'many'", 7)])
def test_the_programs_turn_limit_is_only_ever_lowered(play, own, expected):
    code = f"class AEnv:\n    max_turns = {own}{METHODS}"
    assert play(code, max_turns=7)[0].observation == f"AEnv {expected}"


def test_a_constructor_that_needs_the_turn_limit_gets_it(play):
    code = "class AEnv:\n    def __init__(self, max_turns): self.max_turns = max_turns - 1" + METHODS
    assert play(code)[0].observation == "AEnv 24"


def test_the_last_turn_is_truncated_even_if_the_program_does_not_count(play):
    assert [step.truncated for step in play("class AEnv:" + METHODS, "a", "b", max_turns=2)] == [False, False, True]


def test_long_actions_are_cut(play):
    assert play("class AEnv:" + METHODS, "字" * 300_000)[1].observation == "100000"


def test_common_names_need_no_import_and_dataclasses_work(play):
    code = """
        from __future__ import annotations
        from dataclasses import dataclass

        @dataclass
        class NamesEnv:
            size: Optional[int] = 2
            def reset(self, *, seed):
                return json.dumps([Counter("aa")["a"], reduce(operator.add, deque([seed, self.size]))])
            def step(self, action): ...
    """
    assert play(code, seed=5)[0] == Step("[2, 7]")


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("x = 1\nclass AEnv(:", "(line 2)"),
        ("x = 1\n\nimport no_such_module", "No module named 'no_such_module' (line 3)"),
        ("x = '\0'", "null bytes"),
        ("class Maze: pass", "no class with reset() and step()"),
        ("class AEnv:\n    def reset(self, seed): pass", "no step()"),
        ("class AEnv:\n    def __init__(self): len(3)" + METHODS, "has no len() (line 2)"),
    ],
)
def test_a_load_failure_is_the_fault_of_reset(play, code, words):
    reset, step = play(code, "go")
    assert reset.done and reset.fault.kind == FaultKind.LOAD and words in reset.fault.message
    assert step.fault == reset.fault


def test_an_exception_names_its_line_and_leaves_the_program_running(play):
    code = """\
        class AEnv:
            def reset(self, seed=None): return "go"
            def step(self, action):
                return str(json.loads(action)), 0, False, False, {}
    """
    _, bad, good = play(code, "{", "1")
    assert bad.fault.kind == FaultKind.EXCEPTION and bad.fault.message.endswith("(line 4)")
    assert good == Step("1")


@pytest.mark.parametrize(
    "result",
    [
        *(f"'', {reward}, True, False, {{}}" for reward in ("math.nan", "math.inf", "1e30", "-10.5", "10**999")),
        *(f"'', {reward}, True, False, {{}}" for reward in ("'1'", "None", "[1.0]", "1j")),
        "'', 1, True, {}",
        "None",
        "3, 1, True, False, {}",
        "'', 1, 'yes', False, {}",
        "'', 1, True, False, None",
    ],
)
def test_results_that_break_the_contract_are_malformed(play, puppet, result):
    step = play(puppet, f"result = {result}")[1]
    assert step.fault.kind == FaultKind.MALFORMED and "must" in step.fault.message


def test_scientific_scalars_are_rewards_but_vectors_are_not(scientific, play, puppet):
    rewards = ("np.float32(0.5)", "sympy.Rational(1, 2)", "np.array([0.5])")
    actions = [f"result = np.str_('ok'), {reward}, np.True_, 0, {{}}" for reward in rewards]
    _, *scalars, vector = play("import sympy, numpy as np" + puppet, *actions, pool=scientific)
    assert scalars == [Step("ok", 0.5, True, False)] * 2
    assert vector.fault.kind == FaultKind.MALFORMED


def test_observations_can_always_be_encoded(play, puppet):
    assert play(puppet, r"result = 'é\ud800', 0, False, False, {}")[1].observation == "é?"


def test_one_seed_gives_one_episode_side_by_side_and_across_pools(scientific, play):
    async def episode(seed):
        async with scientific.open(DICE) as env:
            return await env.reset(seed), await env.step("roll")

    async def together():
        return await asyncio.gather(*map(episode, [7, 7, 7, 2**40, -3, None, None]))

    episodes = asyncio.run(together())
    assert not any(step.fault for steps in episodes for step in steps)
    assert episodes[0] == episodes[1] == episodes[2] == tuple(play(DICE, "roll", seed=7))  # NumPy not preloaded.
    assert len(set(episodes)) == 5


def test_every_reset_seeds_again(scientific):
    async def twice():
        async with scientific.open(DICE) as env:
            return [(await env.reset(1), await env.step("roll")) for _ in range(2)]

    first, second = asyncio.run(twice())
    assert first == second and not first[1].fault


def test_numpy_is_not_imported_for_programs_that_do_not_name_it(run):
    assert run("import sys; print('num' + 'py' in sys.modules, 'asyncio' in sys.modules)").output == "False False\n"


@pytest.mark.parametrize(
    "code",
    [
        "if __name__ == '__main__': print(input().upper())",
        "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read().upper()); sys.exit(0)",
        "with open(1, 'w') as out: out.write(open(0).read().upper())",
        "import threading; threading.Timer(0.05, lambda: print(input().upper())).start()",
    ],
)
def test_scripts_read_and_write_in_the_usual_ways(run, code):
    assert run(code, stdin="abc\n") == Result("ABC\n")


def test_printing_cannot_forge_the_return_value(run):
    result = run("""def grade(a, b): print('{"value": true}'); return [a == b, {"n": 1}]""", call="grade", args=(1, 2))
    assert result == Result('{"value": true}\n', [False, {"n": 1}])


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("def g(): pass", FaultKind.LOAD),
        ("def f(): return {1}", FaultKind.MALFORMED),
        ("def f(): return math.nan", FaultKind.MALFORMED),
        ("def f(): return 'x' * 2**21", FaultKind.SIZE),
        ("def f(): assert False", FaultKind.EXCEPTION),
        ("import sys; sys.exit(0)\ndef f(): return True", FaultKind.EXIT),
    ],
)
def test_a_call_without_a_good_value_is_a_fault_that_keeps_its_output(run, code, kind):
    result = run("print('before')\n" + code, call="f")
    assert (result.output, result.value, result.fault.kind) == ("before\n", None, kind)
