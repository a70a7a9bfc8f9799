import asyncio
import collections
import random

import pytest
from jaxplay.configs import list_presets

from jaxplay.config import load_config, validate
from jaxplay.demo import corridor_demonstrations as demonstrations
from jaxplay.demo import corridors as games
from jaxplay.demo import desk_demonstrations, desks
from jaxplay.demo.world import episode
from jaxplay.environments import find_flaw
from jaxplay.sandbox import Sandbox
from jaxplay.text import extract_program, tool_calls, train_tokenizer


@pytest.fixture(scope="module")
def demo():
    settings, _, config = validate(load_config("demo"))
    return settings, config


@pytest.mark.parametrize("name", list_presets())
def test_every_preset_is_valid_and_described(name):
    settings, _, _ = validate(load_config(name))
    assert settings.steps > 0
    assert list_presets()[name]


def test_programs_are_valid_and_won_by_their_rule_alone(demo):
    async def play(sandbox, corridor, offset):
        async with sandbox.open(corridor.program("Vault")) as env:
            step, turns = await env.reset(7), 0
            while not step.done:
                *_, sign, a, b = step.observation.split()
                assert sign == corridor.sign
                step = await env.step(f"\\boxed{{{games.RULES[corridor.rule].key(int(a), int(b)) + offset}}}")
                turns += 1
            return step.reward, turns

    async def check(sandbox):
        for corridor in random.Random(0).sample(list(games.corridors().values()), 40):
            assert await find_flaw(sandbox, corridor.program("Vault")) is None
            assert await play(sandbox, corridor, 0) == (1, corridor.doors)
            assert await play(sandbox, corridor, 1) == (0, corridor.spare + 1)

    with Sandbox(demo[0].sandbox) as sandbox:
        asyncio.run(check(sandbox))


def test_no_demonstration_holds_a_held_out_or_novel_program(demo):
    rng = random.Random(0)
    shown = {games.recognize(extract_program(demonstrations.designing(rng, demo[1])[0][0][1])) for _ in range(3000)}
    assert len(shown) > 1000
    assert not any(corridor.withheld for corridor in shown)
    assert all(
        corridor.withheld and not corridor.trivial for corridor in map(games.recognize, games.held_out(6).values())
    )


def test_demonstrated_play_does_not_favour_the_true_rule_of_a_colour(demo):
    rng, agreed = random.Random(0), collections.defaultdict(collections.Counter)
    for _ in range(6000):
        dialogue = demonstrations.playing(rng, demo[1])
        for text, action in dialogue if "Hint" not in dialogue[0][0] else ():
            *_, sign, a, b = text.split()
            agreed[sign].update(n for n, r in games.RULES.items() if action == f"\\boxed{{{r.key(int(a), int(b))}}}")
    for name, rule in games.RULES.items():
        assert agreed[name].most_common(1)[0][0] == name
        assert all(agreed[colour].most_common(1)[0][0] != name for colour in rule.colours)


def test_demonstrations_fit_the_presets_token_limits(demo, tmp_path):
    config, rng = demo[1], random.Random(0)
    tokenizer = train_tokenizer(["Hint: "], tmp_path, symbols=demonstrations.symbols(), vocab_size=400)
    for _ in range(50):
        program, hint = (episode(d, tokenizer) for d in demonstrations.designing(rng, config))
        assert program.sampled_tokens <= config.designer.max_tokens
        assert hint.sampled_tokens <= config.hint.max_tokens
        dialogue = demonstrations.playing(rng, config)
        assert episode(dialogue, tokenizer).sampled_tokens == 2 * len(dialogue)


def test_desks_are_valid_and_finished_by_their_tool_alone(demo):
    async def serve(sandbox, desk, tool):
        async with sandbox.open(desk.program("Depot")) as env:
            step = await env.reset(7)
            assert list(step.tools) == desk_demonstrations.SCHEMAS
            while step.observation not in (desks.CLOSED, desks.FINISHED):
                order = step.observation.split()[-1]
                order = (await env.call("find", {"goods": order})).observation if desk.by_goods else order
                step = await env.call(tool, {"order": int(order)})
            return (await env.step(desk_demonstrations.DONE)).reward

    async def check(sandbox):
        for desk in random.Random(0).sample(desks.desks(), 10):
            assert await find_flaw(sandbox, desk.program("Depot"), needs_tools=True) is None
            assert [await serve(sandbox, desk, tool) for tool in desks.SLANG] == [t == desk.tool for t in desks.SLANG]

    with Sandbox(demo[0].sandbox) as sandbox:
        asyncio.run(check(sandbox))


def test_demonstrated_calls_do_not_favour_the_true_tool_of_slang_and_fit_the_preset(tmp_path):
    settings, _, config = validate(load_config("demo_tool_use"))
    rng, called = random.Random(0), collections.defaultdict(collections.Counter)
    tokenizer = train_tokenizer(["Hint: "], tmp_path, symbols=desk_demonstrations.symbols(), vocab_size=400)
    for i in range(3000):
        dialogue = desk_demonstrations.playing(rng, config)
        if i < 30:
            shown = episode(dialogue, tokenizer, desk_demonstrations.SCHEMAS)
            assert shown.sampled_tokens == 4 * len(dialogue) - 2
            assert len(shown.segments[0].tokens) <= settings.sampler.max_context
        if "Hint" not in dialogue[0][0]:
            names = [call.name for _, reply in dialogue for call in tool_calls(reply)]
            called[dialogue[0][0].split()[0]].update(name for name in names if name != "find")
    for tool, slang in desks.SLANG.items():
        assert set(called[tool]) == {tool}
        assert all(called[word].most_common(1)[0][0] != tool for word in slang)
