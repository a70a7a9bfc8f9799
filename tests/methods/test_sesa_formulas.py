import json

import numpy as np
import pytest

from jaxplay.episodes import Episode, Group
from jaxplay.grpo.advantages import advantages
from jaxplay.methods.sesa import challenger, solver
from jaxplay.methods.sesa.challenger import Proposal, failed_gate
from jaxplay.methods.sesa.memory import Failure
from jaxplay.methods.sesa.round import challenger_groups
from jaxplay.methods.sesa.settings import GateConfig, SesaConfig
from jaxplay.methods.sesa.targets import Target, candidates
from jaxplay.parts import Bank, Card, Transcript, parse_card, starter_cards
from jaxplay.parts.questions import Question
from jaxplay.parts.search.answers import read_verdict
from jaxplay.parts.skills.cards import Meta
from jaxplay.retrieval import Passage
from jaxplay.text.answers import exact_match, normalize_answer

QUESTION = "Who was the first person to write a program for the engine?"


def relative(group):
    return [advantage for _, advantage in advantages(group)]


def test_the_bell_and_the_advantages():
    assert [challenger.bell(wins / 5, SesaConfig()) for wins in range(6)] == pytest.approx(
        [-0.1, 0.64, 0.96, 0.96, 0.64, -0.1]
    )
    outcomes = [("", 0.4), ("", 0.2), ("", 1.0), ("evidence", None)]
    (group,) = challenger_groups([Proposal(Target("x"), Transcript(), *each) for each in outcomes], SesaConfig())
    assert [episode.reward for episode in group.episodes] == pytest.approx([0.96, 0.64, -0.1, -0.2])
    assert relative(group) == pytest.approx([1.1233, 0.5572, -0.7518, -0.9287], abs=1e-4)
    attempts = solver.Attempts(Question("", ()), [], [Transcript()] * 5, [1, 0, 0, 1, 0])
    assert relative(attempts.group) == pytest.approx([1.0954, -0.7303, -0.7303, 1.0954, -0.7303], abs=1e-4)
    assert relative(Group("role", [Episode([], 0.6), Episode([], None), Episode([], 0.6)], "none")) == [0.6, 0.6]


def test_more_than_ten_answer_tags_quarter_the_reward():
    assert [solver.reward(Transcript(replies=["<answer>" * tags, "</answer>"]), True) for tags in (10, 11)] == [1, 0.25]


def test_normalisation():
    texts = ["The  Eiffel Tower!", "U.S.A.", "Theatre, an Art", "Jean-Paul Sartre", "The The"]
    assert list(map(normalize_answer, texts)) == ["eiffel tower", "usa", "theatre art", "jeanpaul sartre", ""]
    assert exact_match("the USA", ["Canada", "U.S.A."])
    assert not exact_match("Jean-Paul Sartre", ["Jean Paul Sartre"]) and not exact_match("", ["The The"])


def test_the_judges_word_is_read_exactly():
    replies = [
        "Correct.",
        "<think>incorrect</think>\n**correct**\nBecause",
        "INCORRECT",
        "not correct",
        "Correct? No",
        "",
    ]
    assert list(map(read_verdict, replies)) == [True, True, False, None, None, None]


@pytest.mark.parametrize(
    ("changes", "gate"),
    [
        ({}, ""),
        ({"final": None}, "no_question"),
        ({"final": "Who wrote the first program for the big engine?"}, "length"),
        ({"final": QUESTION * 20}, "length"),
        ({"final": QUESTION + " Not LOVELACE's friend."}, "reveals_target"),
        ({"queries": ["engine"]}, "searches"),
        ({"queries": ["engine", "notes", "Engine "]}, "searches"),
        ({"passages": []}, "searches"),
        ({"queries": ["engine", "lovelace notes"]}, "target_in_query"),
        ({"failure": "down", "final": None}, "failed"),
    ],
)
def test_the_gates(changes, gate):
    sound = {"final": QUESTION, "queries": ["engine", "notes"], "passages": [Passage("0", "", "text")]}
    assert failed_gate("Lovelace", Transcript(**sound | changes), GateConfig(target_in_query=True)) == gate


class Spelled:
    """Reads a vector from its text."""

    def passages(self, texts):
        vectors = np.array([json.loads(text) for text in texts], np.float32)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    queries = passages


def card(text, origin="distilled", counts=(0, 0, 0), source=""):
    return Card("other", text, [], [], "", [], Meta(origin, source, 0, *counts))


def test_deduplication_and_retrieval():
    bank, embedder = Bank(), Spelled()
    bank.add([card("[1,0,0]")])
    new = ["[3,1,0]", "[2,1,0]", "[2,1,0.5]", "[0,1,1]"]
    assert [bank.admit(embedder, card(text), 0.93) for text in new] == [False, True, False, True]
    assert bank._cosines(embedder, embedder.queries(["[1,1,0]"]))[0] == pytest.approx([0.7071, 0.9487, 0.5], abs=1e-4)
    bank.add([card("[4,2,0]", source="here")])
    found = bank.retrieve(embedder, ["[1,1,0]"] * 2, 3, ["elsewhere", "here"])
    assert [[each.id for each in cards] for cards in found] == [[1, 3, 0], [1, 0, 2]]


def test_eviction():
    bank, counts = Bank(), {"A": (3, 1, 2), "B": (2, 0, 2), "C": (4, 2, 2), "D": (6, 5, 1)}
    bank.add([card("S", "starter", (9, 0, 9)), *(card(name, counts=own) for name, own in counts.items())])
    assert bank.evict(3) == 1 and [each.description for each in bank.cards] == list("SBCD")
    assert bank.cap(3) == 1 and [each.description for each in bank.cards] == list("SCD")
    bank.add([card("E")])
    assert bank.cap(3) == 1 and [each.description for each in bank.cards] == list("SDE")


def test_a_card_needs_every_field_and_cannot_protect_itself():
    fields = {"description": "d", "triggers": ["t"], "avoid": "a", "query_templates": list("1234"), "category": "odd"}
    reply = f"<think>{{</think>```json\n{json.dumps(fields | {'meta': {'origin': 'starter'}})}\n```"
    assert parse_card(reply) == Card("other", "d", ["t"], ["a"], "", list("123"), Meta("distilled"))
    broken = [json.dumps(fields | {name: []}) for name in ("description", "triggers", "avoid", "query_templates")]
    assert not any(map(parse_card, [*broken, "none", '{"a":' * 100_000]))
    assert card("Ask about the U.S.A. first").mentions("USA") and not card("a thousand").mentions("USA")


def test_the_starters_and_priorities():
    assert len(starter_cards()) == 15 and {each.category for each in starter_cards()} == set(Card.CATEGORIES)
    cases = [("", [], 1), ("", [0], 1), ("", [], 2), ("x" * 4001, [], 1)]
    assert [Failure(Question("", ()), "", [], text, ids, "", n).priority for text, ids, n in cases] == [0, 10, 5, 3]


def test_targets_are_titles_or_else_names():
    assert candidates(Passage("0", "Mercury (planet)", "It is near the Sun.")) == ["Mercury"]
    assert candidates(Passage("0", "", "She met Ada Lovelace in Turin. Then I left.")) == ["Ada Lovelace", "Turin"]
