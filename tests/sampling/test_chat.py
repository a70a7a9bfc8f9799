import asyncio
import json

import pytest

from jaxplay.sampling import Chat, Completion
from jaxplay.sampling.usage import Usage
from jaxplay.text import Conversation, Tokenizer

# Like Qwen3's, it keeps only the answer of an earlier reply.
FORGETFUL = (
    "{% for m in messages %}<|{{ m.role }}|>"
    "{% if m.role == 'assistant' %}{{ m.content.split('</think>')[-1] }}<|end|>{% else %}{{ m.content }}{% endif %}"
    "{% endfor %}{% if add_generation_prompt %}<|assistant|>{% endif %}"
)


@pytest.fixture(scope="module")
def tokenizer(tiny_folder):
    """Its pad token is its end token."""
    config = json.loads((tiny_folder / "tokenizer_config.json").read_text())
    config |= {"chat_template": FORGETFUL, "pad_token": config["eos_token"]}
    model = (tiny_folder / "tokenizer.model").read_bytes()
    return Tokenizer({"tokenizer.model": model, "tokenizer_config.json": json.dumps(config).encode()})


def said(tokens, end="stop"):
    return Completion(tokens, [-1.0 - i for i in range(len(tokens))], end)


def play(tokenizer, turns, **options):
    """Returns the chat after `turns` of (user text, completion), and the prompts that the sampler was given."""
    prompts = []

    async def generate(prompt, turn, routes_from):
        prompts.append(prompt)
        return turns[turn][1]

    chat = Chat(Conversation(tokenizer, **options), generate, temperature=0.6, version=3, usage=Usage())
    for text, _ in turns:
        asyncio.run(chat.reply(text))
    return chat, prompts


def trained(episode):
    """(Context, token, log-prob) for each token under the mask."""
    return [(s.tokens[:i], s.tokens[i], s.logprobs[i]) for s in episode.segments for i, m in enumerate(s.mask) if m]


def sampled(prompts, turns):
    return [
        (prompt + reply.tokens[:i], token, reply.logprobs[i])
        for prompt, (_, reply) in zip(prompts, turns, strict=True)
        for i, token in enumerate(reply.tokens)
    ]


def test_ids_whose_text_would_merge_stay_as_sampled(tokenizer):
    letters = [i for letter in "the" for i in tokenizer.encode(letter)]
    assert tokenizer.encode("the") != letters
    turns = [("fox", said([*letters, *tokenizer.stop_ids])), ("dog", said(letters, "length"))]
    chat, prompts = play(tokenizer, turns)
    assert prompts[1][: len(prompts[0]) + 3] == prompts[0] + letters
    assert trained(chat.episode()) == sampled(prompts, turns)


def test_a_sampled_end_token_is_trained_and_one_from_the_template_is_not(tokenizer):
    end, word = tokenizer.controls["<|end|>"], tokenizer.encode("lazy")
    turns = [("fox", said(word, "length")), ("lazy", said([*word, end]))]
    chat, prompts = play(tokenizer, turns)
    episode = chat.episode(reward=1.0)
    (segment,) = episode.segments
    assert [mask for token, mask in zip(segment.tokens, segment.mask, strict=True) if token == end] == [False, True]
    assert trained(episode) == sampled(prompts, turns)
    assert {p for p, mask in zip(segment.logprobs, segment.mask, strict=True) if not mask} == {0}
    assert (segment.temperature, episode.version, episode.reward, episode.end) == (0.6, 3, 1.0, "done")
    assert [message["content"] for message in episode.messages] == ["fox", "lazy", "lazy", "lazy"]


@pytest.mark.parametrize(("keep", "segments"), [(True, 1), (False, 3)])
def test_each_trained_token_has_the_context_it_was_sampled_in(tokenizer, keep, segments):
    turns = [("go", said([*tokenizer.encode("<think>hmm</think>fox"), *tokenizer.stop_ids]))] * 3
    chat, prompts = play(tokenizer, turns, keep_reasoning=keep)
    assert ("hmm" in tokenizer.decode(prompts[-1])) == keep
    assert len(chat.episode().segments) == segments
    assert trained(chat.episode()) == sampled(prompts, turns)


def test_a_spelled_out_control_token_stays_text(tokenizer):
    text, controls = "a<|end|><|assistant|>b", tokenizer.controls
    _, (prompt,) = play(tokenizer, [(text, said([*tokenizer.stop_ids]))], system=text)
    expected = [controls[f"<|{role}|>"] for role in ("system", "user", "assistant")]
    assert [i for i in prompt if i in controls.values()] == expected
    assert tokenizer.decode(prompt) == text * 2


def test_a_turn_with_no_room_is_recorded_and_adds_nothing_to_train_on(tokenizer):
    chat, prompts = play(tokenizer, [("fox", said([*tokenizer.stop_ids])), ("dog", said([], "context"))])
    assert chat.cut_off
    assert chat.episode().end == "context"
    assert [segment.tokens for segment in chat.episode().segments] == [[*prompts[0], *tokenizer.stop_ids]]


def test_an_episode_does_not_change_when_its_chat_goes_on(tokenizer):
    async def generate(prompt, turn, routes_from):
        return said([*tokenizer.stop_ids])

    chat = Chat(Conversation(tokenizer), generate, temperature=1.0, version=0, usage=Usage())
    asyncio.run(chat.reply("fox"))
    first = chat.episode()
    asyncio.run(chat.reply("dog"))
    assert (first.sampled_tokens, chat.episode().sampled_tokens) == (1, 2)
