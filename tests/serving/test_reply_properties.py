from hypothesis import given
from hypothesis import strategies as st

from jaxplay.sampling import Sampling
from jaxplay.serving.replies import Reply
from jaxplay.serving.requests import Asked
from jaxplay.text import Tokenizer
from tests.properties import seeded

CALL = '<tool_call>{"name": "f"}</tool_call>'
PIECES = ["<think>", "</think>", "<", "<tool_call>", CALL, "{", " ", "\n", "the fox", "\U0001f600", "EN", "END", '"']
TEXTS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
STOPS = st.sampled_from(["END", "<", "</", "\n", "</think>"])


@seeded
@given(TEXTS, st.integers(1, 9), st.booleans(), st.booleans(), STOPS, st.booleans())
def test_a_stream_adds_up_to_the_whole_reply(tiny_folder, text, size, chat, tools, stop, opened):
    tokenizer = Tokenizer.load(tiny_folder)
    offered = ({"function": {"name": "f"}},) * tools
    prompt = tokenizer.encode("<think>") if opened else [1]
    asked = Asked([prompt], 1, Sampling(stop=(stop,)), 0, True, False, chat, tools=offered)
    tokens, whole, streamed = tokenizer.encode(text), Reply(asked, tokenizer), Reply(asked, tokenizer)
    whole.add(tokens, last=True)
    deltas = [*(streamed.add(tokens[i : i + size]) for i in range(0, len(tokens), size)), streamed.add([], last=True)]
    assert {name: "".join(delta.get(name, "") for delta in deltas) for name in whole.parts} == whole.parts
    assert len(deltas[-1].get("tool_calls", ())) == len(whole.calls)
