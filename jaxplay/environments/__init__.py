"""Environments as source text: reading, generating, probing and comparing them. No JAX, so `jaxplay env` is quick."""

from jaxplay.environments.files import read_program, read_programs
from jaxplay.environments.guards import GUARDS, Flaw, GuardConfig, find_copy, find_flaw, find_flaw_in_plays
from jaxplay.environments.probing import Action, Moves, episode_return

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
