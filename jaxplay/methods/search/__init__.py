"""What SESA and SCOPE share: the search episode, the corpus behind it, and short answers with their judge."""

from jaxplay.methods.search.answers import AnswerJudge, score_answers
from jaxplay.methods.search.episode import Transcript, report_failures, search_episode
from jaxplay.methods.search.library import Library, SearchConfig, open_library
from jaxplay.methods.search.results import show_passages

__all__ = [
    "AnswerJudge",
    "Library",
    "SearchConfig",
    "Transcript",
    "open_library",
    "report_failures",
    "score_answers",
    "search_episode",
    "show_passages",
]
