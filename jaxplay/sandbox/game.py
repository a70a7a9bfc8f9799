"""The contract for an environment's class, enforced inside the child, where the offending value can still be named."""

import contextlib
import inspect
import math
from typing import Any

from .program import describe, seed_globals
from .tool_use import ToolUseBaseEnv
from .wire import MAX_REWARD, NOT_FINITE, FaultKind, ProgramError

Outcome = tuple[str, float, bool, bool, Any]  # Observation, reward, terminated, truncated, tool schemas.


class Game:
    """An instance of the class in a program that is its game."""

    def __init__(self, namespace: dict[str, Any], max_turns: int, max_observation_chars: int) -> None:
        self._max_observation_chars = max_observation_chars
        name = _game_name(namespace)
        self._env = _construct(namespace[name], max_turns)
        for method in ("reset", "step"):
            if not callable(getattr(self._env, method, None)):
                raise ProgramError(FaultKind.LOAD, f"{name} has no {method}() method")
        if hasattr(self._env, "max_turns"):
            own = self._env.max_turns
            with contextlib.suppress(AttributeError):  # It may be read-only. The pool counts turns as well.
                self._env.max_turns = min(own, max_turns) if type(own) is int and own > 0 else max_turns

    def reset(self, seed: int | None) -> Outcome:
        seed_globals(seed)
        result = self._env.reset(seed=seed)
        if isinstance(result, str):
            result = (result, {})
        observation, _ = _unpack(result, "reset", ("observation", "info"))
        tools = self._env.get_tools() if callable(getattr(self._env, "get_tools", None)) else None
        return self._observation(observation), 0.0, False, False, tools or []

    def step(self, action: str) -> Outcome:
        fields = ("observation", "reward", "terminated", "truncated", "info")
        observation, reward, terminated, truncated, _ = _unpack(self._env.step(action), "step", fields)
        return (
            self._observation(observation),
            _reward(reward),
            _flag(terminated, "terminated"),
            _flag(truncated, "truncated"),
            [],
        )

    def call(self, name: str, arguments: dict[str, Any]) -> Outcome:
        result = self._env.execute_tool(name, arguments)
        if not (isinstance(result, dict) and "output" in result):
            raise _wrong_type("the result of execute_tool()", 'a dict with the key "output"', result)
        return self._observation(str(result["output"])), 0.0, False, False, []

    def criteria(self) -> list[bool | str]:
        verdicts: list[bool | str] = []
        for holds in getattr(self._env, "_message_criteria", None) or ():
            try:
                verdicts.append(bool(holds(self._env._state)))
            except Exception as error:
                verdicts.append(describe(error))
        return verdicts

    def solution(self) -> str:
        return str(self._env.solution())[: self._max_observation_chars]

    def _observation(self, value: Any) -> str:
        if not isinstance(value, str):
            raise _wrong_type("the observation", "a string", value)
        if len(value) > self._max_observation_chars:
            raise ProgramError(
                FaultKind.SIZE,
                f"the observation has {len(value):,} characters, over the limit of "
                f"{self._max_observation_chars:,} (sandbox.max_observation_chars)",
            )
        return value


def _game_name(namespace: dict[str, Any]) -> str:
    """The class that can be played and that no other such class builds on. A name decides only between equals."""
    own = {name: each for name, each in namespace.items() if callable(each) and each is not ToolUseBaseEnv}
    games = {
        name: each
        for name, each in own.items()
        if isinstance(each, type) and hasattr(each, "reset") and hasattr(each, "step")
    }
    if len(games) > 1:
        games = {name: each for name, each in games.items() if _playable(each)} or games
        users = [(each, _names_in(each)) for each in games.values()]
        games = {
            name: each
            for name, each in games.items()
            if not any(other is not each and (each in other.__mro__ or name in names) for other, names in users)
        } or games
    named = [name for name in games or own if name.endswith("Env")]  # Without `games`, a factory or half a game.
    if not (named or games):
        raise ProgramError(FaultKind.LOAD, "the program defines no class with reset() and step(), like a 'MazeEnv'")
    return [*named, *games][0]


def _playable(game: Any) -> bool:
    try:
        inspect.signature(game.reset).bind(None, seed=0)
        inspect.signature(game.step).bind(None, "")
    except (TypeError, ValueError):
        return False
    return not (inspect.isabstract(game) or getattr(game, "_is_protocol", False))


def _names_in(game: type) -> set[str]:
    """The names that a class's own methods refer to."""
    return {name for each in vars(game).values() if inspect.isfunction(each) for name in each.__code__.co_names}


def _construct(build: Any, max_turns: int) -> Any:
    try:
        return build()
    except TypeError as first:
        try:
            return build(max_turns=max_turns)
        except TypeError as second:
            # If the keyword was merely refused, the first error is the real one.
            raise (first if "keyword argument 'max_turns'" in str(second) else second) from None


def _unpack(result: Any, method: str, fields: tuple[str, ...]) -> tuple[Any, ...]:
    if not isinstance(result, tuple) or len(result) != len(fields):
        got = f"{len(result)} values" if isinstance(result, tuple) else type(result).__name__
        raise ProgramError(FaultKind.MALFORMED, f"{method}() must return a tuple ({', '.join(fields)}), not {got}")
    if not isinstance(result[-1], dict):
        raise _wrong_type(f"the info from {method}()", "a dict", result[-1])
    return result


def _reward(value: Any) -> float:
    """Takes any scalar that converts to a float, so NumPy's and SymPy's numbers pass."""
    if isinstance(value, str | bytes) or getattr(value, "ndim", 0) != 0:
        raise _wrong_type("the reward", "a number", value)
    try:
        reward = float(value)
    except OverflowError:
        reward = float("inf")
    except (TypeError, ValueError):
        raise _wrong_type("the reward", "a number", value) from None
    if not math.isfinite(reward):
        raise ProgramError(FaultKind.MALFORMED, f"{NOT_FINITE}, not {reward:g}")
    if abs(reward) > MAX_REWARD:
        raise ProgramError(
            FaultKind.MALFORMED, f"the reward must lie in [-{MAX_REWARD:g}, {MAX_REWARD:g}], not be {reward:g}"
        )
    return reward


def _flag(value: Any, name: str) -> bool:
    if getattr(value, "ndim", 0) != 0 or value not in (False, True):
        raise _wrong_type(name, "True or False", value)
    return bool(value)


def _wrong_type(what: str, expected: str, value: Any) -> ProgramError:
    return ProgramError(FaultKind.MALFORMED, f"{what} must be {expected}, not {type(value).__name__}")
