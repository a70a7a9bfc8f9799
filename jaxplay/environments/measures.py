"""Figures read from a program's text, which is never run: how much state it keeps, and how like others it is."""

import ast
import builtins
import heapq
import keyword
import random
import re
import warnings
import zlib
from collections.abc import Sequence

import numpy as np

SKETCH_SIZE = 128

_TOKEN = re.compile(
    r"(?P<comment>#.*)"
    r"""|(?P<string>\b[rbfRBF]{1,2}(?=["']))?(?P<text>"{3}[\s\S]*?"{3}|'{3}[\s\S]*?'{3}"""
    r"""|"(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+')"""
    r"|(?P<number>\d[\w.]*)|(?P<name>\w+)|\S"
)
_DOCSTRING = re.compile(r"""^[ \t]*r?("{3}|'{3})(?:(?!\1)[\s\S])*+\1[ \t]*$""", re.MULTILINE)
_COMMON_NAMES = {*keyword.kwlist, *dir(builtins), *dir(str), *dir(list), *dir(dict), *dir(set), *dir(random.Random)}


def sketch(code: str, masked: bool) -> list[int]:
    """The smallest hashes of the program's runs of tokens, comments aside.

    `masked` hides its own names and its literals, so that only the logic is left. Longer runs then tell it apart.
    """
    tokens = []
    for match in _TOKEN.finditer(_DOCSTRING.sub("", code)):
        if masked and match.lastgroup in ("text", "number", "name") and match[0] not in _COMMON_NAMES:
            tokens.append(match.lastgroup)
        elif match.lastgroup != "comment":
            tokens += match[0].split()
    length = 8 if masked else 4
    runs = (" ".join(tokens[i : i + length]) for i in range(max(1, len(tokens) - length + 1)))
    return heapq.nsmallest(SKETCH_SIZE, {zlib.crc32(run.encode(errors="replace")) for run in runs})


def similarity(first: Sequence[int], second: Sequence[int]) -> float:
    """Estimates the Jaccard similarity of two programs from their sketches."""
    sample = sorted({*first, *second})[:SKETCH_SIZE]
    return len(set(sample).intersection(first, second)) / len(sample) if sample else 0.0


def effective_count(programs: Sequence[str]) -> float:
    """The Vendi score (arXiv:2210.02410): 1 if all are the same, and their number if they share nothing."""
    sketches = [sketch(code, masked=False) for code in programs]
    shares = np.linalg.eigvalsh([[similarity(a, b) for b in sketches] for a in sketches]) / len(programs)
    shares = shares[shares > 1e-9]
    return float(np.exp(-np.sum(shares * np.log(shares))))


def parsed(code: str) -> ast.Module:
    """The program's syntax tree, which is empty if it has none."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])


def state_variables(code: str) -> int:
    """The attributes of `self` that are assigned. A tool back end's `_state` counts by its keys."""
    names = set()
    for node in ast.walk(parsed(code)):
        match node:
            case ast.Attribute(ast.Name("self"), name, ast.Store()):
                names.add(name)
            case ast.Assign([ast.Attribute(ast.Name("self"), "_state")], ast.Dict(keys)):
                names |= {f"_state[{key.value!r}]" for key in keys if isinstance(key, ast.Constant)}
    return len(names - {"_state"})
