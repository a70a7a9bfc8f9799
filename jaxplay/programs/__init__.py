"""Environments as source text: reading, generating, probing and comparing them. No JAX, so `jaxplay env` is quick."""

from jaxplay.programs.files import read_program, read_programs
from jaxplay.programs.guards import GUARDS, Flaw, GuardConfig, find_copy, find_flaw, find_flaw_in_plays
from jaxplay.programs.probing import Action, Moves, episode_return

__all__ = [
    "GUARDS",
    "Action",
    "Flaw",
    "GuardConfig",
    "Moves",
    "episode_return",
    "find_copy",
    "find_flaw",
    "find_flaw_in_plays",
    "read_program",
    "read_programs",
]
