"""Reads from a program's text, which is never run, the most that each of its endings can pay."""

import ast
import math
from collections import defaultdict

from jaxplay.environments.measures import parsed

FORMULA = math.inf  # A reward whose largest value the text does not show.

_UNKNOWN = frozenset({FORMULA})


def prizes(code: str) -> frozenset[float]:
    """An upper bound for each value that can stand second in a tuple of five, where a step's reward does."""
    try:
        nodes = list(ast.walk(parsed(code)))
        rewards = [node.elts[1] for node in nodes if isinstance(node, ast.Tuple) and len(node.elts) == 5]
        return _Bounds(nodes).of(*rewards)
    except (RecursionError, OverflowError):
        return _UNKNOWN


def spells_out(code: str, pay: float, margin: float) -> bool:
    """Whether the text has a number, or a percentage, that is `pay` or at most `margin` less. Thresholds aside."""
    nodes = [node for node in ast.walk(parsed(code)) if not isinstance(node, ast.Compare)]
    literals = [each.value for node in nodes for each in ast.iter_child_nodes(node) if isinstance(each, ast.Constant)]
    numbers = [value for value in literals if isinstance(value, int | float)]
    return any(pay - margin <= round(n / scale, 9) <= round(pay, 9) for n in numbers if n < 100 for scale in (1, 100))


class _Bounds:
    """Follows values by bare name, whatever their scope or owner. What it cannot follow is a formula."""

    def __init__(self, nodes: list[ast.AST]) -> None:
        self._values: dict[str, list[ast.AST | None]] = defaultdict(list)  # "f()" stands for what f returns.
        self._known: dict[str, frozenset[float]] = {}
        self._bound: set[ast.AST] = set()
        calls = defaultdict(list)
        for node in nodes:
            if isinstance(node, ast.Call):
                calls[_name(node.func)].append(node)
        for function in (node for node in nodes if isinstance(node, ast.FunctionDef)):
            self._values[f"{function.name}()"] += [n.value for n in ast.walk(function) if isinstance(n, ast.Return)]
            self._pass_arguments(function, calls[function.name])
        for node in nodes:  # An assignment comes before its targets.
            match node:
                case ast.Assign([target], value) | ast.AnnAssign(target, _, value) | ast.NamedExpr(target, value):
                    self._bind(target, value)
                case ast.Name(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()) if node not in self._bound:
                    self._values[_name(node)].append(None)

    def of(self, *nodes: ast.AST | None) -> frozenset[float]:
        return frozenset().union(*map(self._of, nodes)) or _UNKNOWN

    def _of(self, node: ast.AST | None) -> frozenset[float] | set[float]:
        match node:
            case ast.Constant(int(value) | float(value)):
                return {float(value)}
            case ast.Constant() | ast.UnaryOp(ast.USub()):
                return {0.0}
            case ast.Compare() | ast.UnaryOp(ast.Not()):
                return {1.0}
            case ast.IfExp(_, first, second):
                return self.of(first, second)
            case ast.BoolOp(_, values) | ast.List(values) | ast.Tuple(values):
                return self.of(*values)
            case ast.BinOp(left, ast.Sub()):
                return self.of(left)
            case ast.BinOp(left, ast.Add(), right):
                return {max(self.of(left)) + max(self.of(right))}
            case ast.BinOp(left, ast.Mult(), right):
                a, b = max(self.of(left)), max(self.of(right))
                return {a * b if a and b else 0.0}
            case ast.BinOp(left, ast.Div(), ast.Constant(int(value) | float(value))) if value:
                return {max(self.of(left)) / value}
            case ast.Call(function, arguments):
                return self._of_call(_name(function), arguments)
            case ast.Name() | ast.Attribute():
                return self._of_name(_name(node))
        return _UNKNOWN

    def _of_call(self, name: str, arguments: list[ast.expr]) -> frozenset[float] | set[float]:
        match name:
            case "random" | "bool" | "all" | "any":
                return {1.0}
            case "float" | "int" | "round":
                return self.of(*arguments[:1])
            case "max" | "uniform" | "choice":
                return self.of(*arguments)
            case "min":  # Clipping to 1 does not say that 1 can be had.
                cap = min((max(self.of(each)) for each in arguments), default=FORMULA)
                return {cap if cap < 1 else FORMULA}
        return self._of_name(f"{name}()")

    def _of_name(self, name: str) -> frozenset[float]:
        if name not in self._known:
            self._known[name] = _UNKNOWN  # For a value that is made from itself.
            self._known[name] = self.of(*self._values[name])
        return self._known[name]

    def _bind(self, target: ast.AST, value: ast.AST | None) -> None:
        match target, value:
            case ast.Tuple(targets), ast.Tuple(values) if len(targets) == len(values):
                for pair in zip(targets, values, strict=True):
                    self._bind(*pair)
            case ast.Tuple(), ast.Call(function):
                for result in self._values[f"{_name(function)}()"]:
                    self._bind(target, result if isinstance(result, ast.Tuple) else None)
            case ast.Tuple(targets), _:
                for each in targets:
                    self._bind(each, None)
            case _:
                self._bound.add(target)
                self._values[_name(target)].append(value)

    def _pass_arguments(self, function: ast.FunctionDef, calls: list[ast.Call]) -> None:
        names = [argument.arg for argument in function.args.args if argument.arg not in ("self", "cls")]
        given = [*zip(reversed(names), reversed(function.args.defaults), strict=False)]
        for call in calls:
            given += [*zip(names, call.args, strict=False), *((each.arg or "", each.value) for each in call.keywords)]
        for name, value in given + [(name, None) for name in names if not calls]:
            self._values[name].append(value)


def _name(node: ast.AST) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")
