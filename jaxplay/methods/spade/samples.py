"""Whole programs that the designer's prompts show. Both pass validation."""

GAME = r'''import random
import re


class FerryEnv:
    """Load the ferry so that all crates cross in time. The current changes what it can carry."""

    def __init__(self, max_turns=25):
        self.max_turns = max_turns
        self.reset()

    def reset(self, seed=None):
        rng = random.Random(seed)
        self.plan = [[rng.randint(2, 9), rng.randint(2, 9)] for _ in range(5)]
        self.limits = [sum(load) for load in self.plan]
        self.shore = sorted(weight for load in self.plan for weight in load)
        self.aboard, self.turn = [], 0
        return self.describe("Take every crate across. Each crossing has a weight limit."), {}

    def describe(self, news):
        return (
            f"{news}\nShore: {self.shore}. Aboard: {self.aboard}. Limits of the crossings left: {self.limits}.\n"
            "Commands: \\boxed{load N}, \\boxed{unload N}, \\boxed{sail}."
        )

    def step(self, action):
        self.turn += 1
        match = re.search(r"\\boxed\{(load|unload|sail) ?(\d*)\}", action)
        verb, weight = (match[1], int(match[2] or 0)) if match else ("", 0)
        source, target = (self.shore, self.aboard) if verb == "load" else (self.aboard, self.shore)
        if verb == "sail":
            if sum(self.aboard) > self.limits.pop(0):
                return "The ferry sinks.", 0.0, True, False, {}
            self.aboard, news = [], "The ferry crosses and returns."
            if not self.shore or not self.limits:
                return "The last crossing is made.", float(not self.shore), True, False, {}
        elif verb and weight in source:
            source.remove(weight)
            target.append(weight)
            news = f"You {verb} a crate of {weight}."
        else:
            news = "That cannot be done."
        return self.describe(news), 0.0, False, self.turn >= self.max_turns, {}

    def solution(self):
        return "; ".join(f"load {a}; load {b}; sail" for a, b in self.plan)'''

BACK_END = r'''import json
import random


def schema(description, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {"description": description, "parameters": parameters}


class LibraryEnv(ToolUseBaseEnv):
    def reset(self, seed=None):
        rng = random.Random(seed)
        late, wanted, other = rng.sample(["Tides", "Orchards", "Bridges", "Comets", "Glaciers"], 3)
        numbers = dict(zip((late, wanted, other), rng.sample(range(100, 999), 3)))
        branch = rng.choice(["north", "south"])
        self.turn_count, self._call_history = 0, []
        self._state = {"numbers": numbers, "loans": [numbers[late]], "holds": {}, "fine": rng.randint(2, 9)}
        number = {"type": "integer"}
        self._tools = {
            "find_book": schema("Gives a book's number.", title={"type": "string"}),
            "show_account": schema("Shows loans, holds and the fine."),
            "return_book": schema("Ends a loan.", number=number),
            "renew_book": schema("Extends a loan.", number=number),
            "pay": schema("Pays the exact fine.", amount=number),
            "place_hold": schema("Reserves a book.", number=number, at={"type": "string", "enum": ["north", "south"]}),
        }
        self._user_messages = [
            f"I have brought back {late}. Please take it off my account.",
            "Now settle whatever I owe.",
            f"Last, have {wanted} waiting for me at the {branch} branch.",
        ]
        self._message_criteria = [
            lambda state: numbers[late] not in state["loans"],
            lambda state: state["fine"] == 0,
            lambda state: state["holds"].get(numbers[wanted]) == branch,
        ]
        self._current_msg, self._expected_answer = 0, "done"
        return f"{self._user_messages[0]} When told that all is done, reply <answer>done</answer>.", {}

    def _advance_if_done(self, result):
        at = self._current_msg
        if at == len(self._user_messages) or not self._message_criteria[at](self._state):
            return result
        self._current_msg += 1
        return f"{result}\nUser: {[*self._user_messages, 'That is all, thank you.'][at + 1]}"

    def _check_answer(self, answer):
        return answer.lower() == "done" and self._current_msg == len(self._user_messages)

    def tool_find_book(self, title):
        return self._advance_if_done(str(self._state["numbers"].get(title, "No such book.")))

    def tool_show_account(self):
        return self._advance_if_done(json.dumps({key: self._state[key] for key in ("loans", "holds", "fine")}))

    def tool_return_book(self, number):
        if number not in self._state["loans"]:
            return "That book is not on loan."
        self._state["loans"].remove(number)
        return self._advance_if_done("Returned.")

    def tool_renew_book(self, number):
        return self._advance_if_done("Overdue books cannot be renewed.")

    def tool_pay(self, amount):
        if amount != self._state["fine"]:
            return "That is not the amount owed."
        self._state["fine"] = 0
        return self._advance_if_done("Paid.")

    def tool_place_hold(self, number, at):
        self._state["holds"][number] = at
        return self._advance_if_done("Reserved.")

    def solution(self):
        return "Look up and return the book, read and pay the fine, look up and reserve the other, then answer done."'''
