"""The base class of tool-use programs. Programs written for SPADE's authors rely on every name here, private or not."""

import json
import re
from typing import Any

_ANSWER = re.compile(r"<answer>(.*?)</answer>", re.DOTALL)
_CALL = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)
_FORMAT_PENALTY = -0.1


class ToolUseBaseEnv:
    """A subclass supplies `reset`, `solution` and a method `tool_NAME(**arguments)` for each entry of `_tools`."""

    def __init__(self, max_turns: int = 10, **kwargs: Any) -> None:
        self.max_turns = max_turns
        self.turn_count = 0
        self._tools: dict[str, dict[str, Any]] = {}
        self._state: dict[str, Any] = {}
        self._call_history: list[dict[str, Any]] = []
        self._expected_answer: Any = None
        self.reset()

    def reset(self, seed: int | None = None) -> tuple[str, dict[str, Any]]:
        raise NotImplementedError("a subclass of ToolUseBaseEnv must define reset()")

    def solution(self) -> str:
        return ""

    def get_tools(self) -> list[dict[str, Any]]:
        return [
            {
                "type": "function",
                "function": {
                    "name": name,
                    "description": tool.get("description", ""),
                    "parameters": tool.get("parameters", {"type": "object", "properties": {}}),
                },
            }
            for name, tool in self._tools.items()
        ]

    def execute_tool(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Takes no turn."""
        if name not in self._tools or not hasattr(self, f"tool_{name}"):
            return {"output": f"Error: there is no tool {name!r}. Tools: {', '.join(self._tools)}.", "returncode": 1}
        try:
            result = getattr(self, f"tool_{name}")(**arguments)
        except Exception as error:
            return {"output": f"Error: {name} failed with {type(error).__name__}: {error}", "returncode": 1}
        self._call_history.append({"name": name, "arguments": arguments, "result": result})
        return {"output": str(result), "returncode": 0}

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        self.turn_count += 1
        reward = 0.0
        if answer := _ANSWER.search(action):
            if self._check_answer(answer[1].strip()):
                return "That is correct.", 1.0, True, False, {}
            observation = self._incorrect_answer_feedback()
        elif call := _parse_call(action):
            observation = self.execute_tool(*call)["output"]
        else:
            observation = (
                'Call a tool with <tool_call>{"name": ..., "arguments": {...}}</tool_call>, '
                "or finish with <answer>...</answer>."
            )
            reward = _FORMAT_PENALTY
        if self.turn_count >= self.max_turns:
            return f"No turns are left. Solution: {self.solution()}", 0.0, False, True, {}
        return observation, reward, False, False, {}

    def close(self) -> None:
        pass

    def _check_answer(self, answer: str) -> bool:
        if self._expected_answer is None:
            return False
        texts = [str(value).strip().lower() for value in (answer, self._expected_answer)]
        try:
            given, expected = (float(text.replace("$", "").replace(",", "")) for text in texts)
        except ValueError:
            return texts[0] == texts[1]
        return texts[0] == texts[1] or abs(given - expected) < 0.01

    def _incorrect_answer_feedback(self) -> str:
        messages, at = getattr(self, "_user_messages", ()), getattr(self, "_current_msg", None)
        if at is None or at >= len(messages):
            return "That answer is not right."
        return f"That answer is not right. Instruction {at + 1} of {len(messages)} is still open: {messages[at]}"

    def _obs_suffix(self) -> str:
        return ""


def _parse_call(action: str) -> tuple[str, dict[str, Any]] | None:
    try:
        call = json.loads(match[1]) if (match := _CALL.search(action)) else None
    except (ValueError, RecursionError):
        return None
    return (str(call.get("name", "")), call.get("arguments", {})) if isinstance(call, dict) else None
