"""The parts of the published methods that a method of your own may use. docs/api.md describes each."""

from jaxplay.environments import read_programs
from jaxplay.grpo.loss import Tokens
from jaxplay.parts.agent import AgentConfig, play
from jaxplay.parts.draws import next_batch
from jaxplay.parts.graders import grade
from jaxplay.parts.judging import ask
from jaxplay.parts.maths import same_answer
from jaxplay.parts.questions import Question, read_questions
from jaxplay.parts.skills import Bank, Card, parse_card
from jaxplay.retrieval import open_embedder
from jaxplay.text import last_boxed
from jaxplay.text.tags import escape_tags, last_tagged

__all__ = [
    "AgentConfig",
    "Bank",
    "Card",
    "Question",
    "Tokens",
    "ask",
    "escape_tags",
    "grade",
    "last_boxed",
    "last_tagged",
    "next_batch",
    "open_embedder",
    "parse_card",
    "play",
    "read_programs",
    "read_questions",
    "same_answer",
]
