"""The world of the search demos: people, four relations between them, and slang for the relations."""

import itertools
import random
from collections.abc import Sequence

from jaxplay.demo.world import guess_meaning
from jaxplay.retrieval import Passage

PEOPLE = [
    first + second for first in ("Ba", "Du", "Fe", "Ki", "Lo", "Mu", "Ne", "Zi") for second in ("ko", "mi", "sa", "vu")
]
RELATIONS = ("mentor", "rival", "partner", "landlord")
SLANG = dict(zip(("owl", "fox", "oak", "elm", "jay", "yak", "eel", "bee"), itertools.cycle(RELATIONS)))
MEANING = {relation: relation for relation in RELATIONS} | SLANG
SLANG_SHARE = 0.6  # Of the words that a demonstrated challenger chooses.

QUESTION = "Start from {}, go to the {}, and then to the {}. Who is that?"
REPORT = "Report on {}: the {}, the {} and the {}."
SEARCH, ANSWER = "<think>Look it up.</think><search>", "<think>That will do.</think><answer>"


class Facts:
    """Each relation leads round one ring of all the people, so it can be followed either way."""

    def __init__(self, rng: random.Random) -> None:
        self._rings = {relation: rng.sample(PEOPLE, len(PEOPLE)) for relation in RELATIONS}

    def follow(self, person: str, relation: str, steps: int = 1) -> str:
        ring = self._rings[relation]
        return ring[(ring.index(person) + steps) % len(ring)]

    def passage(self, person: str, relation: str) -> Passage:
        return Passage("", person, f"{person}'s {relation} is {self.follow(person, relation)}.")

    def results(self, person: str, relation: str) -> list[Passage]:
        """What BM25 finds for the two words: the person's own fact, and then the fact that leads to the person."""
        return [self.passage(person, relation), self.passage(self.follow(person, relation, -1), relation)]


TRUTH = Facts(random.Random(0))


def documents() -> list[str]:
    passages = (TRUTH.passage(person, relation) for person in PEOPLE for relation in RELATIONS)
    return [f'"{passage.title}"\n{passage.body}' for passage in passages]


def held_out_questions(count: int) -> list[tuple[str, str]]:
    everything = list(itertools.product(PEOPLE, MEANING, MEANING))
    return [
        (QUESTION.format(person, first, second), TRUTH.follow(TRUTH.follow(person, MEANING[first]), MEANING[second]))
        for person, first, second in _sample(everything, count)
    ]


def held_out_reports(count: int) -> list[tuple[str, str]]:
    everything = list(itertools.product(PEOPLE, MEANING, MEANING, MEANING))
    return [
        (REPORT.format(person, *words), ", ".join(TRUTH.follow(person, MEANING[word]) for word in words))
        for person, *words in _sample([each for each in everything if len({*map(MEANING.get, each[1:])}) == 3], count)
    ]


def _sample(everything: Sequence[tuple[str, ...]], count: int) -> list[tuple[str, ...]]:
    return random.Random(1).sample(everything, min(max(0, count), len(everything)))


def word_for(relation: str, rng: random.Random) -> str:
    return rng.choice([word for word in SLANG if SLANG[word] == relation]) if rng.random() < SLANG_SHARE else relation


def guess(word: str, rng: random.Random) -> str:
    return guess_meaning(word, SLANG, rng)


def search(person: str, relation: str) -> str:
    return f"{SEARCH}{person} {relation}</search>"


def symbols(*templates: str) -> list[str]:
    """Every name and word is one token, and so is each fixed stretch of text. In `templates`, {} is a name or word."""
    templates += (SEARCH, "</search>", ANSWER, "</answer>", "<information>Doc 1(Title: {}) {}", ".</information>")
    stretches = [part for template in templates for part in template.split("{}")]
    stretches += [part.removesuffix(" ") for part in stretches]  # A word brings its own space, and a name does not.
    words = [f" {word}" for word in MEANING] + [f"'s {relation} is " for relation in RELATIONS]
    kept = [part for part in stretches if part.strip() and not part.endswith(" the ")]
    return list(dict.fromkeys([*PEOPLE, *words, *kept]))
