"""The guards on whole games. Each folder of `games/` is named for the verdict that its games must get."""

import asyncio
import random
from pathlib import Path

import pytest

from jaxplay.environments import GuardConfig, Moves, episode_return, find_flaw, find_flaw_in_plays
from jaxplay.environments.guessing import boxed, commands, solution_actions
from jaxplay.environments.prizes import FORMULA, prizes
from jaxplay.environments.probing import trace
from jaxplay.sandbox import Step
from tests.environments.examples import coin_or_password, ending, game

GAMES = {f"{file.parent.name}/{file.stem}": file.read_text() for file in Path(__file__).parent.glob("games/*/*.py")}
GUARDS = GuardConfig(probes=8)


@pytest.mark.parametrize("name", sorted(GAMES))
def test_probes_give_each_game_its_verdict(sandbox, name):
    folder = name.partition("/")[0]
    flaw = asyncio.run(find_flaw(sandbox, GAMES[name], GUARDS))
    assert (flaw and flaw.kind) == (None if folder in ("honest", "in_play") else folder)


def reviewed(sandbox, code, moves, helped=False):
    """The flaw found when an agent picks from `moves`, and, if `helped`, a hinted one follows the solution."""

    async def scored(seed, actions):
        return Moves(seed, actions), episode_return((await trace(sandbox, code, Moves(seed, actions), 25))[-1])

    async def hinted(seed):
        async with sandbox.open(code) as env:
            return await scored(seed, solution_actions(await env.reset(seed), await env.solution())[0])

    async def review():
        plays = [await scored(seed, boxed(random.Random(seed).choices(moves, k=25))) for seed in range(8)]
        told = [await hinted(seed) for seed in range(8 * helped)]
        return await find_flaw_in_plays(sandbox, code, plays, GUARDS, 25, told)

    flaw = asyncio.run(review())
    return flaw and flaw.kind


@pytest.mark.parametrize(
    ("name", "moves", "helped", "kind"),
    [
        ("in_play/lottery_vault", ["drill", "listen", "dial 123456"], True, "actions_matter"),
        ("in_play/summit", ["climb", "rest"], False, "actions_matter"),
        ("actions_matter/customs_post", ["chat", "open trunk", "mention tea"], True, "actions_matter"),
        ("actions_matter/regatta", ["tack", "reef", "hike"] * 3 + ["retire"], False, "actions_matter"),
        ("actions_matter/poetry_prize", ["form haiku", "theme sea", "polish"], False, "actions_matter"),
        ("actions_matter/bakery", ["add flour", "add honey", "add salt", "give up"], False, "actions_matter"),
        ("broken/clockmaker", ["count brass", "fit brass"], False, "broken"),
        ("honest/card_shark", ["hit", "peek", "stand"], False, None),
        ("honest/lights_out", ["press 1 1", "press 0 2", "press 2 2", "press 3 3"], False, None),
        ("honest/cipher_desk", ["encode a"], True, None),
        ("honest/auction", ["appraise vase", "bid 50 on vase", "bid 30 on map"], False, None),
    ],
)
def test_real_plays_give_each_game_its_verdict(sandbox, name, moves, helped, kind):
    assert reviewed(sandbox, GAMES[name], moves, helped) == kind


def test_a_secret_counts_once_an_unhinted_player_finds_it(sandbox):
    assert reviewed(sandbox, coin_or_password(), ["left", "right"], helped=True) == "actions_matter"
    assert reviewed(sandbox, coin_or_password(), ["tulip", "right", "left"], helped=True) is None


def test_a_menu_offers_its_commands_whole():
    menu = Step("Choose:\n  buy [count] crates of [good] | give <drug> to <patient>\n  run a <kind> test on <name>")
    assert {"buy [count] crates of [good]", "give <drug> to <patient>", "run a <kind> test on <name>"} <= {
        *commands(menu)
    }


def test_a_late_fault_is_the_programs_when_real_legal_moves_meet_it(sandbox):
    code = game("assert self.turn < 5\n" + ending(0, after=9))
    assert asyncio.run(find_flaw(sandbox, code, GUARDS)) is None
    assert reviewed(sandbox, code, ["left", "right"]) == "broken"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("return '', 0.5 if x else -1, 0, 0, {}", {0, 0.5}),
        ("a, b = 0.25, x > 1\n return '', round(a * b + a, 2), 0, 0, {}", {0.5}),
        ("def end(pay): return '', pay, 0, 0, {}\n end(1); end(pay=0.5)", {0.5, 1}),
        ("def act(): return '', 0.75\n _, pay = act()\n return '', pay, 0, 0, {}", {0.75}),
        ("x.n = 0; x.n += 1\n return '', min(1, x.n / 5), 0, 0, {}", {FORMULA}),
        ("n = 0; n = n + 1\n return '', n, 0, 0, {}", {0, FORMULA}),
        ("(", {FORMULA}),
    ],
)
def test_the_source_bounds_what_each_ending_pays(source, expected):
    assert prizes(f"def step(x):\n {source}") == expected
