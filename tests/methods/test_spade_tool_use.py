"""Whole rounds of tool use, with a scripted policy and the real sandbox."""

import collections
import json
import random

import pytest

from jaxplay.config import load_config, validate
from jaxplay.methods.spade import samples
from jaxplay.methods.spade.briefs import brief
from jaxplay.methods.spade.topics import DOMAINS, VARIANTS
from jaxplay.text import Tokenizer
from tests.methods.scripts import GAME, agent_episodes
from tests.scripted import read_metrics

LAMPS = """\
class LampEnv(ToolUseBaseEnv):
    def reset(self, seed=None):
        self._state, self._expected_answer = {"lit": []}, "done"
        self._tools = {"light": {"description": "Lights a lamp."}}
        self._message_criteria = [lambda state: state["lit"] == [{"n": 1}, {"n": 2}]]
        return "Light lamps.", {}

    def tool_light(self, lamp):
        self._state["lit"].append(lamp)
        return f"Lit {lamp['n']}."

    def _check_answer(self, answer):
        return answer == "done" and self._message_criteria[0](self._state)"""
BOTH = "".join(
    f"<tool_call>{json.dumps({'name': 'light', 'arguments': {'lamp': {'n': n}}})}</tool_call>" for n in (1, 2)
)
DONE = "<answer>done</answer>"


@pytest.fixture
def tool_use(spade):
    def run(replies, programs=(LAMPS,), verdicts=("",), **changes):
        programs, verdicts = iter(programs), iter(verdicts)

        def script(prompt, seed):
            if "DESIGN" in prompt:
                return f"```python\n{next(programs)}\n```"
            if "AUDIT" in prompt or "ADVISE" in prompt:
                return next(verdicts) if "AUDIT" in prompt else "Both at once."
            return replies[min(prompt.count("Turn:"), len(replies) - 1)].replace("#", "Turn:")

        prompts = {"tool_designer": "DESIGN {document}", "audit": "AUDIT {code}", "tool_hint": "ADVISE {code}"}
        return spade(script, steps=1, environments="tool_use", games=1, batch=2, prompts=prompts, **changes)

    return run


def trained_text(episode, folder):
    tokens = [t for segment in episode.segments for t, on in zip(segment.tokens, segment.mask, strict=True) if on]
    return Tokenizer.load(folder).decode(tokens)


def test_calls_run_in_order_and_come_back_as_tool_messages_while_a_broken_one_is_not_trained_on(tool_use, tiny_folder):
    policy = tool_use(["#<tool_call>{oops</tool_call>", "#" + BOTH, f"#{DONE}<tool_call>"])
    episode = agent_episodes(policy)[0]
    said = [(m["role"], m["content"][:12]) for m in episode.messages if m["role"] != "assistant"]
    assert said == [("user", "Light lamps."), ("user", "A tool call "), ("tool", "Lit 1."), ("tool", "Lit 2.")]
    assert (episode.reward, episode.messages[0]["content"]) == (1, "Light lamps.")
    trained = trained_text(episode, tiny_folder)
    assert (BOTH in trained, DONE in trained, "oops" in trained, "Lit" in trained) == (True, True, False, False)
    assert all("Lights a lamp." in prompt for prompt in policy.prompts[3:])
    assert sum(prompt.endswith("Light lamps.\n\nHint: Both at once.") for prompt in policy.prompts) == 4


@pytest.mark.parametrize("train_unfinished", [False, True])
@pytest.mark.parametrize("reply", [BOTH, DONE, "Hm. " * 200])
def test_an_episode_that_runs_out_counts_as_0_and_is_not_trained_on(tool_use, reply, train_unfinished):
    episodes = agent_episodes(tool_use([reply], train_unfinished=train_unfinished, agent={"max_tokens": 300}))
    assert [(e.reward, e.sampled_tokens > 0) for e in episodes] == [(0, train_unfinished)] * 2
    assert sum(m["role"] == "assistant" for m in episodes[0].messages) == (1 if "Hm" in reply else 3)


def test_a_game_or_a_program_that_the_audit_refuses_is_rejected(tool_use, tmp_path):
    verdicts = ["No lamp 3. \\boxed{No} \\boxed{yes}", "\\boxed{\\text{no}}", "I cannot say."]
    tool_use([DONE], programs=[GAME, LAMPS, LAMPS, LAMPS], verdicts=verdicts, design_tries=4)
    row = read_metrics(tmp_path / "run")[0]
    assert (row["rejected/broken"], row["rejected/audit"], row["designer/valid"]) == (1, 2, 0.25)
    assert "No lamp 3." in (tmp_path / "run/rejected/round_00000/game_00000_000_a_1_reason.txt").read_text()


def test_a_brief_has_a_domain_a_weighted_variant_and_a_whole_example():
    config, rng = validate(load_config("spade_tool_use_30b"))[2], random.Random(0)
    texts = [brief("A {text}.", "Error Recovery", [], rng, config) for _ in range(1400)]
    assert all(samples.BACK_END in text and "A {text}." in text for text in texts)
    assert {domain for domain in DOMAINS for text in texts if f"for {domain}," in text} == set(DOMAINS)
    drawn = collections.Counter(variant for text in texts for variant in VARIANTS if variant in text)
    assert [drawn[variant] for variant in VARIANTS] == pytest.approx([600, 400, 200, 200], rel=0.2)
    assert "<document>" not in brief(None, "Error Recovery", [], rng, config)
