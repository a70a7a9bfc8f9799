"""The parts of the published methods that a method of your own may use. docs/api.md describes each."""

from jaxplay.evaluation.graders import grade
from jaxplay.grpo.loss import Tokens
from jaxplay.methods.draws import next_batch
from jaxplay.methods.judging import ask
from jaxplay.methods.maths import same_answer
from jaxplay.methods.questions import Question, read_questions
from jaxplay.methods.skills import Bank, Card, parse_card
from jaxplay.methods.spade.agent import play
from jaxplay.methods.spade.settings import AgentConfig
from jaxplay.programs import read_programs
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
