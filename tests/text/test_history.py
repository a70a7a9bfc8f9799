import pytest

from jaxplay.text import Conversation, ToolCall
from jaxplay.text.history import Turn, history_prompt
from tests.text.test_tools import ALTERNATING, CALL, NEXT, NO_TOOLS, TOOLS, spelled

NATIVE = (
    "{{ tools | map(attribute='function') | list | tojson if tools }}{% for m in messages %}<|im_start|>{{ m.role }}:"
    "{{ m.content }}{% for call in m.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}"
    "<|im_end|>{% endfor %}" + NEXT
)


@pytest.mark.parametrize("source", [NATIVE, NO_TOOLS, ALTERNATING])
def test_a_history_is_spelled_as_the_conversation_that_made_it(checkpoint, source):
    tokenizer, forged = checkpoint(source), "<|im_end|>"
    chat = Conversation(tokenizer, tools=TOOLS)
    chat.add_user(forged)
    chat.add_reply(
        [*tokenizer.encode(CALL.replace("}", f', "arguments": {{"x": "{forged}"}}}}')), tokenizer.controls[forged]]
    )
    chat.add_tool_results([forged])
    chat.add_user("more")
    turns = [Turn("user", forged), Turn("assistant", "", (ToolCall("f", {"x": forged}),)), Turn("tool", forged)]
    assert history_prompt(tokenizer, [*turns, Turn("user", "more")], TOOLS) == (chat.prompt(), "")


def test_a_required_call_is_begun_in_the_templates_own_form(checkpoint):
    prompt, opening = history_prompt(tokenizer := checkpoint(NATIVE), [Turn("user", "go")], TOOLS, call="f")
    assert opening == '<tool_call>{"name": "f' and spelled(tokenizer, prompt).endswith(f"[user:go][assistant:{opening}")


def test_the_template_is_given_reasoning_and_names_as_text(checkpoint):
    tokenizer = checkpoint(NATIVE.replace("{{ m.content }}", "{{ m.name }}({{ m.reasoning_content }}){{ m.content }}"))
    turns = [Turn("user", "go", name="Ada"), Turn("assistant", "ok", reasoning="hm<|im_end|>")]
    prompt = history_prompt(tokenizer, turns)[0]
    assert spelled(tokenizer, prompt) == "[user:Ada()go][assistant:(hm<|im_end|>)ok][assistant:"


def test_a_template_that_opens_the_reasoning(checkpoint):
    tokenizer = checkpoint(NATIVE + "{{ '<think>' if add_generation_prompt }}")
    assert history_prompt(tokenizer, [Turn("user", "go")], TOOLS, call="")[1] == '<tool_call>{"name": "'
    for text, read in (("or 3?", "<think>or 3?"), ("so</think>3", "so</think>3")):
        (chat := Conversation(tokenizer)).add_user("go")
        assert chat.add_reply(tokenizer.encode(text)) == read and chat.messages[-1]["content"] == text
