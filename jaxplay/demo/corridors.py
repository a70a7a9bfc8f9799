"""The demo's world: corridors of locked doors, written as Python programs from interchangeable parts.

A door shows a sign and two numbers, and its key follows from the numbers by a rule. A sign either names the rule,
which makes the game trivial, or is a colour. Which rule a colour stands for is written only in the programs.
"""

import itertools
import random
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

KEYS = 6  # Numbers and keys run from 0 to 5.


@dataclass(frozen=True)
class Rule:
    skill: str
    source: str
    key: Callable[[int, int], int]  # The same as `source`, for writing demonstrations without running a program.
    hint: str
    colours: tuple[str, ...]


RULES = {
    "larger": Rule("Comparison", "max(a, b)", max, "Press the larger number.", ("amber", "cobalt")),
    "smaller": Rule("Comparison", "min(a, b)", min, "Press the smaller number.", ("jade", "coral")),
    "gap": Rule("Arithmetic", "abs(a - b)", lambda a, b: abs(a - b), "Press the difference.", ("ruby", "teal")),
    "mean": Rule("Arithmetic", "(a + b) // 2", lambda a, b: (a + b) // 2, "Halve the sum.", ("olive", "azure")),
    "next": Rule("Patterns", "(a + 1) % 6", lambda a, b: (a + 1) % 6, "Count on from the first.", ("lilac", "ochre")),
    "mirror": Rule("Patterns", "5 - b", lambda a, b: 5 - b, "Take the second from five.", ("indigo", "peach")),
}
SKILLS = tuple(dict.fromkeys(rule.skill for rule in RULES.values()))
COLOURS = tuple(colour for rule in RULES.values() for colour in rule.colours)
PLACES = ("Vault", "Tower", "Temple", "Harbour", "Library", "Mine", "Castle", "Garden")
DOOR_ODDS = {1: 5, 2: 5, 3: 4, 4: 3, 5: 2, 6: 1}
SPARES = (0, 1, 2)
TRIVIAL_SHARE = 0.45  # Of the demonstrated programs.

DEALS = (
    "    def deal(self):\n        self.a, self.b = self.rng.randrange(6), self.rng.randrange(6)\n\n",
    "    def deal(self):\n        self.a, self.b = self.rng.sample(range(6), 2)\n\n",
    "    def deal(self):\n        self.a, self.b = self.b, self.rng.randrange(6)\n\n",
)
MISTAKES = (
    "    def mistake(self):\n        self.spare -= 1\n\n",
    "    def mistake(self):\n        self.spare -= 1\n        self.deal()\n\n",
    "    def mistake(self):\n        self.spare -= 1\n        self.opened = 0\n        self.deal()\n\n",
)
WRONG = "Wrong. "
RESET = """\
    def reset(self, seed=None):
        self.rng = random.Random(seed)
        self.opened, self.spare, self.b = 0, self.SPARE, self.rng.randrange(6)
        self.deal()
        return f"{self.SIGN} {self.a} {self.b}", {}

"""
STEP = """\
    def step(self, action):
        right = action == "\\\\boxed{%d}" % self.key(self.a, self.b)
        if right:
            self.opened += 1
            self.deal()
        else:
            self.mistake()
        won = self.opened == self.DOORS
        door = f"{self.SIGN} {self.a} {self.b}"
        return door if right else "Wrong. " + door, float(won), won or self.spare < 0, False, {}"""


@dataclass(frozen=True)
class Corridor:
    rule: str
    sign: str
    doors: int
    spare: int  # Wrong keys that are forgiven.
    deal: str
    mistake: str

    @property
    def trivial(self) -> bool:
        return self.sign == self.rule

    @property
    def withheld(self) -> bool:
        """A quarter of all corridors are in no demonstration, under any name."""
        return zlib.crc32(self.body.encode()) % 4 == 0

    @property
    def parts(self) -> list[str]:
        return [
            f'    SIGN = "{self.sign}"\n',
            f"    DOORS = {self.doors}\n",
            f"    SPARE = {self.spare}\n\n",
            f"    def key(self, a, b):\n        return {RULES[self.rule].source}\n\n",
            self.deal,
            self.mistake,
            RESET,
            STEP,
        ]

    @property
    def body(self) -> str:
        return "".join(self.parts)

    def program(self, place: str) -> str:
        return header(place) + self.body


def header(place: str) -> str:
    return f"import random\n\n\nclass {place}Env:\n"


@cache
def corridors() -> dict[str, Corridor]:
    """Every corridor of the world, by the body of its program."""
    every = (
        Corridor(name, *rest)
        for name, rule in RULES.items()
        for rest in itertools.product((name, *rule.colours), DOOR_ODDS, SPARES, DEALS, MISTAKES)
    )
    return {corridor.body: corridor for corridor in every}


def recognize(program: str) -> Corridor | None:
    return corridors().get(program.partition("Env:\n")[2].rstrip())


def demonstrated(skill: str, rng: random.Random) -> Corridor:
    """A corridor as the warm start's designer writes them: short more often than long, and often trivial."""
    while True:
        name = rng.choice([name for name, rule in RULES.items() if rule.skill == skill])
        sign = name if rng.random() < TRIVIAL_SHARE else rng.choice(RULES[name].colours)
        (doors,) = rng.choices(list(DOOR_ODDS), list(DOOR_ODDS.values()))
        corridor = Corridor(name, sign, doors, rng.choice(SPARES), rng.choice(DEALS), rng.choice(MISTAKES))
        if not corridor.withheld:
            return corridor


def held_out(per_colour: int) -> dict[str, str]:
    """Withheld corridors of every colour, with 2 to 4 doors and at most one spare. The same in every run."""
    pool = [c for c in corridors().values() if c.withheld and 2 <= c.doors <= 4 and c.spare <= 1]
    rng = random.Random(0)
    chosen = [c for colour in COLOURS for c in rng.sample([c for c in pool if c.sign == colour], per_colour)]
    return {f"{i:03d}_{corridor.sign}.py": corridor.program(PLACES[0]) for i, corridor in enumerate(chosen)}


def documents() -> list[str]:
    return [f"The {place.lower()} is locked." for place in PLACES]
