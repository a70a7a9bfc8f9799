"""What SESA and SCOPE share: the search episode, the corpus behind it, and short answers with their judge."""

from jaxplay.parts.search.answers import AnswerJudge, score_answers
from jaxplay.parts.search.corpus import SearchConfig, SearchCorpus, open_search_corpus
from jaxplay.parts.search.episode import Transcript, report_failures, search_episode
from jaxplay.parts.search.results import show_passages

__all__ = [
    "AnswerJudge",
    "SearchConfig",
    "SearchCorpus",
    "Transcript",
    "open_search_corpus",
    "report_failures",
    "score_answers",
    "search_episode",
    "show_passages",
]
