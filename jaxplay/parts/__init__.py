"""The parts of the published methods that a method of your own may use. docs/parts.md describes each."""

from jaxplay.environments import read_programs
from jaxplay.errors import require_at_least
from jaxplay.grpo.loss import Tokens
from jaxplay.parts.agent import AgentConfig, AgentPrompts, EvalConfig, Play, play
from jaxplay.parts.draws import next_batch
from jaxplay.parts.graders import grade
from jaxplay.parts.judging import Reply, ask
from jaxplay.parts.maths import any_same, boxed_answer, canonical, gold_answer, same_answer
from jaxplay.parts.prompting import PromptSet
from jaxplay.parts.proposals import archive, report_proposals
from jaxplay.parts.questions import Question, read_questions
from jaxplay.parts.scores import curriculum, mean, returns, success
from jaxplay.parts.search.answers import AnswerJudge, judge_is_silent, score_answers
from jaxplay.parts.search.corpus import FREE_ON_RESUME, SearchConfig, SearchCorpus, open_search_corpus
from jaxplay.parts.search.episode import SearchPrompts, Transcript, report_failures, search_episode
from jaxplay.parts.search.held_out import HeldOutConfig
from jaxplay.parts.search.results import show_passages
from jaxplay.parts.skills import Bank, BankConfig, Card, parse_card, read_cards, starter_cards
from jaxplay.parts.stages import Schedule, StagedState, TrainingStage, ending_after
from jaxplay.retrieval import open_embedder
from jaxplay.runtime.jobs import derive_seed
from jaxplay.text import last_boxed
from jaxplay.text.tags import escape_tags, last_tagged

__all__ = [
    "FREE_ON_RESUME",
    "AgentConfig",
    "AgentPrompts",
    "AnswerJudge",
    "Bank",
    "BankConfig",
    "Card",
    "EvalConfig",
    "HeldOutConfig",
    "Play",
    "PromptSet",
    "Question",
    "Reply",
    "Schedule",
    "SearchConfig",
    "SearchCorpus",
    "SearchPrompts",
    "StagedState",
    "Tokens",
    "TrainingStage",
    "Transcript",
    "any_same",
    "archive",
    "ask",
    "boxed_answer",
    "canonical",
    "curriculum",
    "derive_seed",
    "ending_after",
    "escape_tags",
    "gold_answer",
    "grade",
    "judge_is_silent",
    "last_boxed",
    "last_tagged",
    "mean",
    "next_batch",
    "open_embedder",
    "open_search_corpus",
    "parse_card",
    "play",
    "read_cards",
    "read_programs",
    "read_questions",
    "report_failures",
    "report_proposals",
    "require_at_least",
    "returns",
    "same_answer",
    "score_answers",
    "search_episode",
    "show_passages",
    "starter_cards",
    "success",
]
