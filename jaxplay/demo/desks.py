"""The tool-use demo's world: order desks, each a back end with five tools and a few instructions.

An instruction gives a word and an order, by its number or by its goods, which `find` turns into a number. The word
either names the tool to call, which makes the desk trivial, or is slang. Only the programs say what slang means.
"""

import itertools
import random
import zlib
from dataclasses import dataclass
from functools import cache

SLANG = {
    "ship": ("post", "send"),
    "refund": ("credit", "repay"),
    "hold": ("park", "pause"),
    "cancel": ("drop", "scrap"),
}
GOODS = ("tea", "ink", "salt", "rope", "soap", "wool")
PLACES = ("Depot", "Market", "Wharf", "Bazaar")
SKILLS = ("Tool Selection", "Data Retrieval")  # The second gives orders by their goods.
REFUSED, CLOSED, FINISHED = "Refused. ", "Closed.", "All done."

_ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}}
TOOLS = {
    "find": {
        "description": "Gives an order's number.",
        "parameters": {"type": "object", "properties": {"goods": {"type": "string", "enum": list(GOODS)}}},
    },
    **{name: {"description": f"Use it to {name} an order.", "parameters": _ORDER} for name in SLANG},
}

RESET = f"""\
    def reset(self, seed=None):
        rng, goods = random.Random(seed), {list(GOODS)}
        self.turn_count, self.max_turns, self._current_msg, self.mistakes = 0, 1, 0, 0
        self._tools, self._state = {TOOLS}, {{}}
        self.numbers = dict(zip(goods, rng.sample(range(6), 6)))
        wanted = {{name: self.numbers[name] for name in rng.sample(goods, self.REQUESTS)}}
        self._user_messages = [f"{{self.WORD}} {{name if self.BY_GOODS else n}}" for name, n in wanted.items()]
        self._message_criteria = [lambda state, n=n: state.get(n) == self.TOOL for n in wanted.values()]
        return self._user_messages[0], {{}}

"""
METHODS = f"""\
    def _advance_if_done(self, order, status):
        if self.mistakes > self.SPARE or self._current_msg == self.REQUESTS:
            return "{CLOSED}"
        self._state[order] = status
        if self._message_criteria[self._current_msg](self._state):
            self._current_msg += 1
            return [*self._user_messages, "{FINISHED}"][self._current_msg]
        self.mistakes += 1
        return "{CLOSED}" if self.mistakes > self.SPARE else "{REFUSED}" + self._user_messages[self._current_msg]

    def _check_answer(self, answer):
        return answer == "done" and self._current_msg == self.REQUESTS

    def tool_find(self, goods):
        return f" {{self.numbers[goods]}}"
""" + "".join(f'\n    def tool_{n}(self, order):\n        return self._advance_if_done(order, "{n}")\n' for n in SLANG)


@dataclass(frozen=True)
class Desk:
    word: str
    tool: str
    requests: int
    spare: int  # Wrong calls that are forgiven.
    by_goods: bool

    @property
    def withheld(self) -> bool:
        """A third of all desks are in no demonstration."""
        return zlib.crc32(repr(self).encode()) % 3 == 0

    @property
    def parts(self) -> list[str]:
        return [
            f'    WORD, TOOL = "{self.word}", "{self.tool}"\n',
            f"    REQUESTS = {self.requests}\n",
            f"    SPARE = {self.spare}\n",
            f"    BY_GOODS = {self.by_goods}\n\n",
            RESET + METHODS.rstrip(),
        ]

    def program(self, place: str) -> str:
        return header(place) + "".join(self.parts)


def header(place: str) -> str:
    return f"import random\n\n\nclass {place}Env(ToolUseBaseEnv):\n"


@cache
def desks() -> list[Desk]:
    return [
        Desk(word, tool, requests, spare, by_goods)
        for tool, slang in SLANG.items()
        for word, requests, spare, by_goods in itertools.product((tool, *slang), (1, 2, 3), (0, 1), (False, True))
    ]


def demonstrated(skill: str, rng: random.Random) -> Desk:
    return rng.choice([desk for desk in desks() if not desk.withheld and desk.by_goods == (skill == SKILLS[1])])


def held_out(per_word: int) -> dict[str, str]:
    """Withheld desks with slang, by a file's name."""
    words = [word for slang in SLANG.values() for word in slang]
    chosen = [desk for word in words for desk in [d for d in desks() if d.withheld and d.word == word][:per_word]]
    return {f"{i:03d}_{desk.word}.py": desk.program(PLACES[0]) for i, desk in enumerate(chosen)}


def documents() -> list[str]:
    return [f"The {place.lower()} is busy." for place in PLACES]
