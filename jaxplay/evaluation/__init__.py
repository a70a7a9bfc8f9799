"""Scores a model on held-out suites, alone or inside a run. docs/evaluation.md describes these names."""

from jaxplay.evaluation.judged import Pairwise, Rubrics, ShortAnswers
from jaxplay.evaluation.played import ReasoningGym, program_suites
from jaxplay.evaluation.suites import Attempt, Item, Suite
from jaxplay.evaluation.verified import MathsWithPython
