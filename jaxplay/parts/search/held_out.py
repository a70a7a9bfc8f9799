"""The settings of a held-out file of short answers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class HeldOutConfig:
    questions: str = ""  # A file of questions with short answers.
    use_judge: bool = True  # False scores them by exact match alone.
