"""A program for the sandbox, never imported: runs one verifier on one trajectory, and keeps the verdict its own.

A verifier has no way to start a process. When it asks for an output that it was not given, it is stopped, the code is
run as a job apart, and the verifier starts over with that output too.

Any other text that becomes code here, through `eval`, `sympify` or whatever else, may be the trajectory's. So it may
only calculate. Anything more ends the process, since the verifier could catch an exception.
"""

import builtins
import math
import os
import sys
import types
from collections.abc import Iterator
from typing import Any

_RUNS_PROGRAMS = {"exec", "runpy", "InteractiveInterpreter", "InteractiveConsole"}
_WRITES_ITS_OWN_CODE = {"collections", "dataclasses", "typing", "sympy.polys.monomials"}
_FILLS_A_SCOPE = {"sympy.parsing.sympy_parser", "sympy.utilities.lambdify"}  # By running an import statement.
_LIBRARIES = ("math", "cmath", "fractions", "decimal", "sympy", "num" + "py")  # The sandbox would import it if named.
_CALCULATES = "abs all any bool complex divmod float int len list max min pow range round set sorted str sum tuple zip"
_FORBIDDEN = {*vars(builtins), "var", "run_python"} - set(_CALCULATES.split())
_MEMBERS = {*dir(math), *_CALCULATES.split(), "Fraction", "Decimal", "Matrix", "array", "root", "real", "imag"}
_EVENTS = {"exec", "function.__new__", "pickle.find_class"}
_CHANGES = ("IMPORT", "STORE", "DELETE", "LOAD_BUILD_CLASS")


def verdict(source: str, task: str, trajectory: dict[str, Any], outputs: dict[str, str]) -> bool | str | None:
    """The verdict, or code whose output is wanted, or None if there is neither."""
    wanted: list[str] = []

    def run_python(code: str) -> str:
        if not isinstance(code, str):
            raise TypeError("run_python takes a string")
        if code not in outputs:
            wanted.append(code)
            raise SystemExit
        return outputs[code]

    try:
        program = compile(source, "<verifier>", "exec")
        if any(_RUNS_PROGRAMS.intersection(code.co_names) for code in _nested(program)):
            return None
        module = sys.modules["verifier"] = types.ModuleType("verifier")
        names = vars(module)
        names |= {key: value for key, value in globals().items() if not key.startswith("_") and key != "verdict"}
        names |= {"run_python": run_python, "eval": _eval}
        sys.addaudithook(
            lambda event, args: _audit(event, args[0]) if event in _EVENTS and args[0] is not program else None
        )
        exec(program, names)
        names["run_python"] = run_python
        result = names["verify"](task, trajectory)
    except BaseException:
        result = None
    return wanted[0] if wanted else result if result is True or result is False else None


def _eval(text: Any, *scopes: Any) -> Any:
    """Unless it is given a scope, an answer sees no variable of the verifier's, or `expected` would be a right one."""
    if not scopes:
        caller = sys._getframe(1)
        visible = {**caller.f_globals, **caller.f_locals}
        is_own = any(text in code.co_consts for code in _nested(caller.f_code))
        scopes = ({key: value for key, value in visible.items() if is_own or _is_notation(key, value)},)
    return eval(text, *scopes)


def _is_notation(key: str, value: Any) -> bool:
    if isinstance(value, types.ModuleType) or getattr(value, "is_Symbol", False) is True:
        return True
    return any(getattr(sys.modules.get(name), key, _LIBRARIES) is value for name in _LIBRARIES)


def _audit(event: str, code: Any) -> None:
    frame: Any = sys._getframe(2)
    caller = frame.f_globals.get("__name__")
    if caller in _WRITES_ITS_OWN_CODE or (event == "function.__new__" and caller != "verifier"):
        return
    while frame:
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return
        frame = frame.f_back
    if not (isinstance(code, types.CodeType) and _only_calculates(code, may_import=caller in _FILLS_A_SCOPE)):
        os._exit(1)


def _only_calculates(program: types.CodeType, may_import: bool) -> bool:
    import dis

    steps = [step for code in _nested(program) for step in dis.get_instructions(code)]
    if may_import and {step.opname for step in steps} & {"IMPORT_NAME", "LOAD_NAME", "MAKE_FUNCTION"} == {
        "IMPORT_NAME"
    }:
        return True
    for step in steps:
        name = step.argval
        if step.opname.startswith(_CHANGES):
            if not (step.opname.startswith(("STORE_FAST", "STORE_DEREF")) or name == "_lambdifygenerated"):
                return False
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            is_formula = str(getattr(getattr(sys.modules.get("sympy"), name, None), "__module__", "")).startswith(
                ("sympy.core.numbers", "sympy.functions")
            )
            if name.startswith("_") or not (name in _MEMBERS or is_formula):
                return False
        elif step.opname in ("LOAD_NAME", "LOAD_GLOBAL") and (name in _FORBIDDEN or name.startswith("__")):
            return False
    return True


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)
