"""A program for the sandbox, never imported: math-verify, made strict on small values, equations and units."""

from dataclasses import replace
from typing import Any

import sympy
from math_verify import LatexExtractionConfig, grader, parse, verify
from sympy.core.function import AppliedUndef

_loosely_equal, _any_equal = grader.sympy_numeric_eq, grader.sympy_expr_eq
_DEFAULT = LatexExtractionConfig()
_READING = [replace(_DEFAULT, normalization_config=replace(_DEFAULT.normalization_config, units=False))]


def same(pairs: list[list[str]]) -> bool:
    """Whether, in any pair, the answer equals the gold answer."""
    grader.sympy_numeric_eq, grader.sympy_expr_eq = _numbers_equal, _equal  # It calls them for each part, too.
    return any(verify(_read(gold), _read(answer), timeout_seconds=None) for answer, gold in pairs)


def _read(text: str) -> list[Any]:
    return parse(f"\\boxed{{{text}}}", _READING, extraction_mode="first_match", parsing_timeout=None)


def _equal(gold: Any, answer: Any, *args: Any, **kwargs: Any) -> bool:
    equations = [each for each in (gold, answer) if grader.is_equation(each)]
    if len(equations) == 1:
        first = grader.take_first_relation(equations[0])
        if not (_names_a_value(first) or (equations[0] is answer and _states_a_sum(first))):
            return False
    return _any_equal(gold, answer, *args, **kwargs)


def _names_a_value(equation: Any) -> bool:
    """Whether it stands for its right side, as `x = 2`, `AB = 2`, `a/b = 2`, `f(1) = 2` and `1 + 1 = 2` do."""
    left = equation.lhs
    if isinstance(left, sympy.MatrixBase) or not left.free_symbols:
        return True
    if left.is_Pow and left.base.is_Symbol and equation.rhs.is_Matrix:
        return True
    inverted = left.is_Pow and (left.exp == -1 or str(left.exp) == "prime")  # As f^{-1}(x) and f^{\prime}(x) are read.
    if isinstance(left.base if inverted else left, AppliedUndef | sympy.Sum | sympy.Product | sympy.Integral):
        return True
    if left.free_symbols & equation.rhs.free_symbols and not left.is_Function:
        return False
    ratio = sympy.fraction(left) if left.is_Mul else [left]
    parts = [part for each in ratio if each != 1 or each is ratio[0] for part in _parts(each)]
    return all(part.is_Symbol or part.is_Function or part.is_Derivative or part is sympy.E for part in parts)


def _parts(whole: Any) -> Any:
    return whole.args if isinstance(whole, sympy.Mul | sympy.Tuple | sympy.Interval) else [whole]


def _states_a_sum(equation: Any) -> bool:
    """As in `m + n = 17`, which contests ask for. In x, y or z it is the equation of a line or a plane."""
    terms = sympy.Add.make_args(equation.lhs)
    return all(term.is_Symbol and term.name not in "xyz" for term in terms) and equation.rhs.is_nonzero is True


def _numbers_equal(a: Any, b: Any, *precision: int) -> bool:
    """Exact values must be equal. A decimal may be rounded to 6 places, if that leaves it 4 digits or so."""
    if not all(isinstance(each, sympy.Expr) and not each.is_Matrix for each in (a, b)):
        return _loosely_equal(a, b, *precision)
    if sympy.Tuple(a, b).has(sympy.UnevaluatedExpr, sympy.oo, -sympy.oo, sympy.zoo, sympy.nan):  # The first is "%".
        return _loosely_equal(a, b, *precision)
    x, y = (each.xreplace({f: sympy.Rational(str(f)) for f in each.atoms(sympy.Float)}).doit() for each in (a, b))
    if (gap := x - y).free_symbols or gap == 0:
        return bool(gap.expand() == 0)
    scale = abs(x.evalf())
    try:
        size = abs(gap.evalf(15, maxn=1000, strict=True))
    except sympy.PrecisionExhausted:  # Not one digit differs from zero.
        return bool(abs(gap.evalf(15, maxn=1000)) < (scale or 1) / sympy.Integer(10) ** 100)
    rounded = (a.has(sympy.Float) or b.has(sympy.Float)) and size <= scale * (1e-3 if scale > 1e-4 else 1e-6)
    return bool(size == 0 or (rounded and _loosely_equal(a, b, *precision)))
