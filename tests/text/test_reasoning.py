import time

import pytest

from jaxplay.text import Conversation, after_reasoning
from jaxplay.text.reasoning import first_stop
from tests.text.test_tools import CALL, END, NO_TOOLS

OPENING = NO_TOOLS + "{{ '<think>\\n' if add_generation_prompt }}"


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (r"<think>Perhaps \boxed{7}, but let me", ""),
        (r"So. <think>Perhaps \boxed{7}", "So. "),
        (r"<think>a</think>\boxed{7}<think>Or \boxed{8}", r"\boxed{7}"),
        ("<think>'</think>' b", "' b"),
        ("It's f'(x), that's it</think>It's g'", "It's g'"),
        ("In a ```python block</think>```python\na\n```", "```python\na\n```"),
        ("```python\nunfinished</think>```python\na\n```", "```python\na\n```"),
    ],
)
def test_reasoning_is_never_part_of_what_is_said(reply, said):
    assert after_reasoning(reply) == said


@pytest.mark.parametrize("reasoning", ["", "<think>Easy.</think>", "Easy.</think>"])
@pytest.mark.parametrize("tag", ["<think>", "</think>"])
@pytest.mark.parametrize(
    "text",
    [
        "\n```python\ndef tag():\n    return '@'\n```",
        "```\n# Drops @ and the rest.\n```",
        "def strip(s):\n    return s.replace('a@', '')",
        'def f():\n    """Drops\n    @."""',
        r"The tag `@` is there, so \boxed{1}.",
    ],
)
def test_a_quoted_tag_is_text(reasoning, tag, text):
    said = text.replace("@", tag)
    assert after_reasoning(reasoning + said) == said
    assert first_stop(f"{reasoning}{said} END", ["END"]) == len(f"{reasoning}{said} END")


@pytest.mark.parametrize("stop", [[], [END]])
@pytest.mark.parametrize(
    ("text", "said"), [(r"Perhaps \boxed{18}, but", ""), (CALL * 2, ""), ('Is it "a</think>" or not', '" or not')]
)
def test_reasoning_that_the_template_opened_is_known_as_such(checkpoint, text, said, stop):
    (chat := Conversation(tokenizer := checkpoint(OPENING))).add_user("go")
    assert after_reasoning(chat.add_reply(tokenizer.encode(text) + stop)) == said
    chat.add_tool_results(["No call was made."])


def test_a_users_tag_opens_no_reasoning(trained):
    (chat := Conversation(trained)).add_user("Begin with <think>")
    assert chat.add_reply(trained.encode("No.")) == "No."


@pytest.mark.parametrize("opened", [True, False])
@pytest.mark.parametrize(
    ("stop", "kept"),
    [("\n", "\n\nParis</b> is it.\n"), ("</", "\n\nParis</"), ("<", "\n\nParis<"), ("</think>", ""), ("k>", None)],
)
def test_a_growing_reply_stops_in_its_content_or_at_a_tag_that_is_named(stop, kept, opened):
    reasoning = "<think>" * (not opened) + "Let me see.\nSure.</think>"
    reply = reasoning + "\n\nParis</b> is it.\nNext line."
    ends = (size for size in range(len(reply) + 1) if first_stop(reply[:size], [stop], opened, final=False))
    assert next(ends, None) == first_stop(reply, [stop], opened) == (None if kept is None else len(reasoning + kept))


def test_what_only_began_like_reasoning_stops_after_all():
    assert first_stop("<t", ["<"], final=False) is None
    assert first_stop("<t", ["<"]) == first_stop("<table", ["<"], final=False) == 1


@pytest.mark.parametrize(
    "unit", ['"', " '", '\\"', ' "a', "`a", "```\n", "```a", '"""', "<parameter=", "<think>", "</think>", " ", "'\\\n"]
)
def test_repetition_takes_linear_time(unit):
    reply, start = unit * (100_000 // len(unit)) + "<think>", time.process_time()
    after_reasoning(reply), first_stop(reply, ["END"])
    assert time.process_time() - start < 2
