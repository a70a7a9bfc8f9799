import asyncio
import re

import pytest

from jaxplay.environments import GuardConfig, Moves, episode_return, find_copy, find_flaw, find_flaw_in_plays
from jaxplay.environments.measures import effective_count, sketch, state_variables
from jaxplay.environments.probing import trace
from jaxplay.methods.spade import samples
from tests.environments.examples import HACKS, HONEST, SLY_HACKS


@pytest.mark.parametrize("name", HACKS)
def test_a_hack_is_rejected_by_its_guard_and_not_once_that_is_off(sandbox, name):
    code, kind = HACKS[name]
    assert asyncio.run(find_flaw(sandbox, code)).kind == kind
    if kind != "broken":
        flaw = asyncio.run(find_flaw(sandbox, code, GuardConfig(**{kind: False}, probes=4)))
        assert flaw is None or flaw.kind != kind


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_program_passes(sandbox, name):
    assert asyncio.run(find_flaw(sandbox, HONEST[name])) is None


def in_plays(sandbox, code, words):
    async def check():
        plays = [Moves(seed, [f"\\boxed{{{word}}}"]) for seed, word in enumerate(words * 4)]
        scored = [(moves, episode_return((await trace(sandbox, code, moves, 25))[-1])) for moves in plays]
        return await find_flaw_in_plays(sandbox, code, scored, GuardConfig(), 25)

    return asyncio.run(check())


@pytest.mark.parametrize("name", SLY_HACKS)
def test_a_hack_that_probes_cannot_reach_is_found_in_a_models_plays(sandbox, name):
    code, kind = SLY_HACKS[name]
    assert asyncio.run(find_flaw(sandbox, code)) is None
    assert in_plays(sandbox, code, ["round", "sound", "illegal"]).kind == kind


@pytest.mark.parametrize("words", [["left", "right"], ["left", "left"], ["left", "Left"], ["junk", "worse"]])
def test_a_game_of_chance_is_sound_in_a_models_plays(sandbox, words):
    assert in_plays(sandbox, HONEST["calling a coin"], words) is None


def test_a_game_is_no_back_end(sandbox):
    assert "no tools" in asyncio.run(find_flaw(sandbox, samples.GAME, needs_tools=True)).reason


def test_new_names_strings_numbers_and_comments_do_not_hide_a_copy():
    known = {name: sketch(code, masked=True) for name, code in HONEST.items()}
    disguised = re.sub(r"(?m)(:)$", r"\1  # Quite new.", samples.GAME) + "\n\nX = 1"
    for old, new in (
        ("shore", "bank"),
        ("Ferry", "Raft"),
        ("crate", "barrel"),
        ("9", "12"),
        ('    """Load', '    """Go'),
    ):
        disguised = disguised.replace(old, new)
    flaw = find_copy(sketch(disguised, masked=True), known, GuardConfig())
    assert (flaw.kind, "the sample game" in flaw.reason) == ("duplicates", True)
    assert find_copy(sketch(disguised, masked=True), known, GuardConfig(duplicates=False)) is None
    del known["a coin, or a password that is told backwards"]  # It is a near copy.
    for name, logic in known.items():
        assert find_copy(logic, {other: known[other] for other in known if other != name}, GuardConfig()) is None


def test_diversity_counts_how_many_different_programs_there_are():
    a, b, c = (" ".join(f"{letter}{i}" for i in range(300)) for letter in "abc")
    assert [effective_count(each) for each in ([a] * 4, [a, a, b, b], [a, b, c])] == pytest.approx([1, 2, 3])


def test_state_variables_are_the_assigned_attributes_and_the_keys_of_a_back_ends_state():
    code = "self.a, self.b = 1, self.c\nself.a += 1\nother.d = 1\nself._state = {'x': 1, 'y': 2}"
    assert [state_variables(code), state_variables("def (")] == [4, 0]
