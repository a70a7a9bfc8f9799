"""Questions with known answers, and their files."""

from dataclasses import dataclass

from jaxplay.data.layouts import Example, read_examples


@dataclass(frozen=True)
class Question:
    text: str
    answers: tuple[str, ...]
    source: str = ""  # The test set that it belongs to.


def read_questions(source: str, setting: str = "questions", *, searching: bool = False) -> list[Question]:
    """Empty without a `source`. `setting` is the config key that names it, for messages.

    A question comes after its passage, unless the model is `searching` for that.
    """

    def convert(example: Example) -> Question:
        return Question(example.question, example.answers, example.source)

    return read_examples(source, convert, setting, "qa", searching) if source else []
