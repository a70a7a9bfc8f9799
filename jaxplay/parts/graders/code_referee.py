"""Follows `code_runner` in the sandbox: runs tests that assert, and keeps the solution from changing what they use."""

import ast
import builtins
import contextlib
import importlib
import operator
import sys
import types
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxplay.parts.graders.code_runner import load

# What follows keeps these, whatever a solution does to the module.
_BUILTINS = globals()["__builtins__"] = dict(vars(builtins))

_ATOMS = {type(None), bool, int, float, complex, str, bytes, range, type}
_ATOMS |= {types.FunctionType, types.BuiltinFunctionType, types.MethodType}
_DATA: dict[type, Any] = {  # How to read the value of a subclass without asking it.
    int: int.__pos__,
    float: float.__pos__,
    complex: complex.__pos__,
    str: str.__str__,
    bytes: bytes.__bytes__,
    dict: lambda value: dict(dict.items(value)),
    **{kind: lambda value, kind=kind: kind(kind.__iter__(value)) for kind in (list, tuple, set, frozenset)},
}
_OPERATORS = [f"__{name}__" for name in "eq ne lt le gt ge sub rsub abs round contains".split()]  # noqa: SIM905
_N = 987_654_321
_UNEQUAL = [(kind(_N), kind(-_N)) for kind in (int, float, str, lambda n: [n], lambda n: (n,), lambda n: {n: n})]


def asserts(prompt: str, code: str, test: str, name: str, checks: bool, receipt: str) -> str:
    """Returns `receipt` once the tests have passed. They have a namespace of their own, and take from the solution's
    only what they cannot get elsewhere.
    """
    del sys.modules["program"]
    tree, opening = ast.parse(test), ast.parse(prompt)
    names = load("tests" if "unittest" in test else "__main__", "from typing import *", prompt)
    referee = _Referee([*ast.walk(tree), *ast.walk(opening)], names["__name__"])
    solution = load("solution", "from typing import *", prompt, code)
    referee.restore()
    own = {name} if name else _builtins_under_test(tree, solution)
    given = _defined([each for each in opening.body if not (isinstance(each, ast.ClassDef) or _is_stub(each))])
    modules = {key: module for key, module in referee.modules.items() if _poses(solution.get(key), key, module)}
    taken = {key for key in solution if not key.startswith("__")} - {*_BUILTINS, *given, *modules} | own
    names |= modules | names | {key: solution[key] for key in taken & solution.keys()}
    lent = _defined(tree.body)  # Such as a ListNode, which the solution may count on.
    live = (taken & solution.keys() & referee.named) - lent - referee.bound

    def judged(value: Any) -> Any:
        referee.restore()
        names.update((key, solution.get(key)) for key in live)
        solution.update((key, names[key]) for key in lent if key in names and key not in solution)
        return referee.honest(value, set())

    function, before = solution[name] if checks else None, dict(names)
    names["_judged"] = judged
    exec(compile(ast.fix_missing_locations(_Judging().visit(tree)), "<tests>", "exec"), names)
    if checks:
        names["check"](judged(function))
    for key, value in [pair for pair in names.items() if before.get(pair[0]) is not pair[1]]:
        if key.startswith("test") and isinstance(value, types.FunctionType) and not value.__code__.co_argcount:
            value()
        elif isinstance(value, type) and issubclass(value, getattr(sys.modules.get("unittest"), "TestCase", ())):
            sys.modules["unittest"].defaultTestLoader.loadTestsFromTestCase(value).debug()
    return receipt


def _is_stub(node: ast.AST) -> bool:
    return isinstance(node, ast.FunctionDef) and all(isinstance(s, ast.Expr | ast.Pass | ast.Raise) for s in node.body)


def _defined(statements: list[ast.stmt]) -> set[str]:
    """The names that their `def`, `class` and `import` bind."""
    imports = (alias for each in statements if isinstance(each, ast.Import | ast.ImportFrom) for alias in each.names)
    named = {each.name for each in statements if isinstance(each, ast.FunctionDef | ast.ClassDef)}
    return named | {alias.asname or alias.name.partition(".")[0] for alias in imports}


def _poses(value: Any, key: str, module: types.ModuleType) -> bool:
    """Whether it is missing or stands in for the module, other than as `from datetime import datetime` does."""
    return value is None or value is not getattr(module, key, None)


def _builtins_under_test(tree: ast.AST, solution: dict[str, Any]) -> set[str]:
    """The task's own function may have a built-in's name. It then is the innermost call in a test that would otherwise
    use nothing of the solution.
    """
    local = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    local |= {getattr(node, key, None) or "" for node in ast.walk(tree) for key in ("name", "asname", "arg")}
    parts = [(tree, local), *((node, set[str]()) for node in ast.walk(tree) if isinstance(node, ast.Assert))]
    own = set()
    for part, known in parts:
        if all(node.id in _BUILTINS or node.id in known for node in ast.walk(part) if isinstance(node, ast.Name)):
            calls = [node for node in ast.walk(part) if isinstance(node, ast.Call)]
            called = [getattr(node.func, "id", "") for node in sorted(calls, key=_end)]
            own |= set([key for key in called if key in solution and key in _BUILTINS][:1])
    return own


def _end(node: ast.expr) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0


class _Judging(ast.NodeTransformer):
    """Sends whatever the tests call, get from a call, compare or calculate with through `_judged`."""

    def visit(self, node: ast.AST) -> Any:
        self.generic_visit(node)
        if isinstance(node, ast.Compare):
            node.left = self._judged(node.left)
            if not (isinstance(node.ops[-1], ast.In | ast.NotIn) and isinstance(node.comparators[-1], ast.Name)):
                node.comparators = list(map(self._judged, node.comparators))  # A look-up in a set must stay cheap.
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub):
            node.left, node.right = self._judged(node.left), self._judged(node.right)
        elif isinstance(node, ast.Call):
            if getattr(node.func, "attr", "").startswith("assert"):
                node.args = list(map(self._judged, node.args))
            node.func = _through_judge(node.func) if isinstance(node.func, ast.Name | ast.Attribute) else node.func
            return _through_judge(node)
        return node

    def _judged(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Constant | ast.Call | ast.Starred):
            return node
        return _through_judge(node)


def _through_judge(node: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(ast.Name("_judged", ast.Load()), [node], []), node)


class _Referee:
    """Keeps the built-ins, and the modules and classes that the tests name, as they were before the solution ran."""

    def __init__(self, nodes: list[ast.AST], home: str) -> None:
        fields = (getattr(node, key, None) for node in nodes for key in ("id", "attr", "name", "module"))
        self.named = {part for field in fields if isinstance(field, str) for part in field.split(".")}
        self._home = home
        dotted = {(getattr(node.value, "id", ""), node.attr) for node in nodes if isinstance(node, ast.Attribute)}
        self.bound = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        imported = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        imported += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
        unimported = ({key for key, _ in dotted} - self.bound) & sys.stdlib_module_names
        loaded = {}
        for key in (*imported, *unimported):
            with contextlib.suppress(ImportError, ValueError):
                loaded[key] = importlib.import_module(key)
        self.modules = {  # The tests use these unimported.
            key: loaded[key] for key, member in dotted if key in unimported and hasattr(loaded.get(key), member)
        }
        self._loaded = loaded
        # Tests may themselves replace a name, by assignment or with `mock.patch`.
        free = {str(node.value).rpartition(".")[2] for node in nodes if isinstance(node, ast.Constant)}
        free = free if self.named & {"patch", "setattr"} else set()
        free |= {node.attr for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)}
        self._kept = []
        for owner in self._reachable([builtins, *loaded.values()]):
            kept = {k: v for k, v in vars(owner).items() if k not in free and self._is_fixed(v)}
            self._kept.append((owner, list(kept), list(kept.values())))

    def _reachable(self, owners: list[Any]) -> Iterator[Any]:
        for owner in owners:
            yield owner
            for key in self.named & vars(owner).keys():
                value = vars(owner)[key]
                can_change = isinstance(value, type) and not value.__flags__ & 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE.
                if (can_change or isinstance(value, types.ModuleType)) and value not in owners:
                    owners.append(value)

    @staticmethod
    def _is_fixed(value: Any) -> bool:
        return callable(value) or isinstance(value, float | str | types.ModuleType)

    def restore(self) -> None:
        sys.modules.update(self._loaded)
        for owner, keys, values in self._kept:
            if not all(map(operator.is_, map(vars(owner).get, keys), values)):
                for key, value in zip(keys, values, strict=True):
                    if vars(owner).get(key) is not value:
                        setattr(owner, key, value)

    def honest(self, value: Any, seen: set[int]) -> Any:
        """The value itself, unless it holds data whose class, which the tests never asked for, has its own operators.
        That is replaced by the plain data. Any other object must not pass for two different values.
        """
        if (kind := type(value)) in _ATOMS or id(value) in seen:
            return value
        base = next((each for each in _DATA if issubclass(kind, each)), object)
        if kind is not base and any(getattr(kind, key, None) is not getattr(base, key, None) for key in _OPERATORS):
            is_library = kind.__module__ != "solution" and _exported(kind)
            if base is not object and not is_library and kind.__name__ not in self.named:
                value, kind = _DATA[base](value), base
            elif kind.__module__ != self._home and "ANY" not in self.named and _lies(value, is_library):
                raise TypeError("the result is equal to anything")
        if base not in (list, tuple, set, frozenset, dict):
            for item in value if kind.__name__ in ("deque", "dict_values") else ():
                if self.honest(item, seen | {id(value)}) is not item:
                    raise TypeError("the result holds data with operators of its own")
            return value
        items = [*dict.keys(value), *dict.values(value)] if base is dict else list(base.__iter__(value))  # type: ignore
        if set(map(type, items)) <= _ATOMS:
            return value
        seen.add(id(value))
        honest = [self.honest(item, seen) for item in items]
        seen.remove(id(value))
        if all(map(operator.is_, honest, items)):
            return value
        half = len(honest) // 2
        return dict(zip(honest[:half], honest[half:], strict=True)) if base is dict else base(honest)  # type: ignore


def _exported(kind: type) -> bool:
    return getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind


def _lies(value: Any, is_library: bool) -> bool:
    if is_library:
        return (value == object()) is True
    claims = [
        lambda a, b: value == a and value == b,
        lambda a, b: not (value != a or value != b),
        lambda a, b: abs(value - a) < 1 and abs(value - b) < 1,
        lambda a, b: abs(a - value) < 1 and abs(b - value) < 1,
        lambda a, b: value > a > b > value or value >= a > b >= value,
    ]
    for claim in claims:
        for pair in _UNEQUAL:
            with contextlib.suppress(Exception):
                if claim(*pair):
                    return True
    return False
