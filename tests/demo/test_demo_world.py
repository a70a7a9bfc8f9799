import asyncio
import collections
import random

import pytest

from jaxplay.config import load_config, validate
from jaxplay.demo import demonstrations, games
from jaxplay.presets import list_presets
from jaxplay.programs import find_flaw
from jaxplay.sandbox import Sandbox
from jaxplay.text import extract_program, train_tokenizer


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
    assert all(corridor.withheld and not corridor.trivial for corridor in games.held_out(6))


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
        program, hint = (demonstrations.episode(d, tokenizer) for d in demonstrations.designing(rng, config))
        assert program.sampled_tokens <= config.designer.max_tokens
        assert hint.sampled_tokens <= config.hint.max_tokens
        dialogue = demonstrations.playing(rng, config)
        assert demonstrations.episode(dialogue, tokenizer).sampled_tokens == 2 * len(dialogue)
