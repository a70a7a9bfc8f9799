"""The answers that the challenger writes questions for: from a pool file, or else from the corpus."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from jaxplay import Run, UserError
from jaxplay.data import Record, read_records
from jaxplay.parts import SearchCorpus
from jaxplay.retrieval import Passage
from jaxplay.text import normalize_answer

DRAWS = 200  # Passages that are tried for one target.
TITLE_WORDS = 8

_WORD = re.compile(r"[^\W\d_][\w'-]*|\S")
_QUALIFIER = re.compile(r" \([^()]*\)$")  # As in "Mercury (planet)".


@dataclass(frozen=True)
class Target:
    answer: str
    hops: int = 0  # 0 leaves it to a draw.
    examples: str = ""


def read_targets(source: str, setting: str = "sesa.targets") -> list[Target]:
    def convert(record: Record) -> Target:
        hops = record.text("search_turns", default="0")
        if not re.fullmatch(r"\d{1,3}(\.0)?", hops):
            raise ValueError(f"'search_turns' must be a whole number, not {hops!r:.60}")
        examples = "\n".join(record.texts("sys_question_example", required=False))
        return Target(record.texts("ground_truth")[0], int(float(hops)), examples)

    return read_records(source, convert, setting, ["ground_truth"]) if source else []


def candidates(passage: Passage) -> Sequence[str]:
    """The title if it is short, or else the runs of capitalised words that do not open a sentence."""
    title = _QUALIFIER.sub("", passage.title)
    if 0 < len(normalize_answer(title).split()) <= TITLE_WORDS:
        return [title]
    names, words, opening = [], list[str](), True
    for word in (*_WORD.findall(passage.body), "."):
        if word[0].isupper() and len(word) > 1:
            words.append(word.removesuffix("'s"))
            continue
        if len(words) > opening:
            names.append(" ".join(words))
        words, opening = [], word in ".!?"
    return names


def draw_answer(run: Run, search_corpus: SearchCorpus) -> str:
    for _ in range(DRAWS):
        if names := candidates(search_corpus.draw(run)):
            return run.rng.choice(names)
    raise UserError(f"{DRAWS} documents in a row had no title and no name. Give a pool with --config.sesa.targets=FILE")
