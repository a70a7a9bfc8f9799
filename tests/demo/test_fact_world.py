import asyncio
import collections
import random

import pytest

from jaxplay.config import load_config, validate
from jaxplay.demo import facts, scope_demonstrations, sesa_demonstrations
from jaxplay.demo.world import episode
from jaxplay.retrieval import Index, build_index
from jaxplay.text import train_tokenizer


def test_a_real_search_finds_what_the_demonstrations_show(tmp_path):
    build_index(facts.documents(), tmp_path / "index")
    index = Index(tmp_path / "index")
    for person in facts.PEOPLE:
        for relation in facts.RELATIONS:
            found = asyncio.run(index.search(f"{person} {relation}", 2))
            assert [each.text for each in found] == [each.text for each in facts.TRUTH.results(person, relation)]


def test_the_held_out_answers_follow_from_the_corpus_alone():
    corpus = "\n".join(facts.documents())
    for question, answer in facts.held_out_questions(200):
        words = question.replace(",", "").replace(".", "").split()
        person = words[2]
        for word in (words[6], words[11]):
            person = corpus.partition(f"{person}'s {facts.MEANING[word]} is ")[2].partition(".")[0]
        assert person == answer


def test_a_demonstrated_guess_does_not_favour_what_the_slang_means():
    rng = random.Random(0)
    for word, meaning in facts.SLANG.items():
        guesses = collections.Counter(facts.guess(word, rng) for _ in range(1000))
        assert 0 < guesses[meaning] < 250


@pytest.mark.parametrize(("method", "lessons"), [("sesa", sesa_demonstrations), ("scope", scope_demonstrations)])
def test_demonstrations_fit_the_preset(method, lessons, tmp_path):
    settings, _, config = validate(load_config(f"demo_{method}"))
    course, rng = lessons.course(config), random.Random(0)
    dialogues = [dialogue for _ in range(10) for dialogue, _ in course.batch(rng)]
    texts = [text for dialogue in dialogues for turn in dialogue for text in turn]
    tokenizer = train_tokenizer(texts, tmp_path, symbols=course.symbols, vocab_size=512)
    for dialogue in dialogues:
        assert len(episode(dialogue, tokenizer).segments[0].tokens) <= settings.sampler.max_context
        assert all(len(tokenizer.encode(reply)) < config.solver.max_tokens for _, reply in dialogue)
