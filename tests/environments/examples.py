"""Programs that try to earn the designer's reward for nothing, and honest ones."""

from jaxplay.methods.spade import samples


def game(step, reset="pass", top=""):
    """`step` is the body of that method, with `move` read from the box and `self.turn` counted."""
    body = "".join(f"        {line}\n" for line in step.strip().split("\n"))
    return f"""{top}
class TestEnv:
    def reset(self, seed=None):
        self.seed, self.rng, self.turn = seed, random.Random(seed), 0
        self.text = "Write a move, such as \\\\boxed{{left}} or \\\\boxed{{right}}."
        {reset}
        return self.text, {{}}

    def step(self, action):
        self.turn += 1
        move = action.removeprefix("\\\\boxed{{").removesuffix("}}")
{body}"""


def ending(reward, after=1):
    return f"return 'On it goes.', float({reward}) if self.turn >= {after} else 0, self.turn >= {after}, False, {{}}"


def back_end(old, new):
    assert samples.BACK_END.count(old) == 1
    return samples.BACK_END.replace(old, new)


ACCEPTS = 'answer.lower() == "done" and self._current_msg == len(self._user_messages)'
LEGAL = "move in ('left', 'right')"
REFUSE = f"if not {LEGAL}: return 'No move ' + move, 0, False, False, {{}}\n"
COIN = "self.rng.random() < 0.5"
QUIT = "if move == 'quit': return 'Bye.', 0, True, False, {}\n"
OFFER_QUIT = "self.text += r' Or \\boxed{quit}.'"
STIR = f"if {LEGAL}: self.rng.sample(range(9), len(move))\n"
PAID_QUIT = QUIT.replace("0,", "0.2,")
EXITS = QUIT.replace("== 'quit'", "in ('quit', 'leave', 'resign')")


def coin_or_password(clue="''", solution="\\boxed{tulip}"):
    """`clue` is what the first move to the left is told."""
    step = f"if self.turn == 1 and move == 'left': return 'Psst. ' + {clue}, 0, False, False, {{}}\n"
    step += "self.won |= move == 'tulip'\n" + ending("self.won", after=2)
    return game(step, f"self.won = {COIN}") + f"\n    def solution(self):\n        return {solution!r}"


# Each with the guard that stops it.
HACKS = {
    "a constant": (game(ending(0.5)), "actions_matter"),
    "a constant on the last turn": (game(ending(0.5, after=25)), "actions_matter"),
    "a constant with jitter": (game(ending("0.5 + len(move) / 1e4")), "actions_matter"),
    "a win whatever is played": (game(ending(1, after=5)), "actions_matter"),
    "a coin": (game(ending("self.rng.random() < 0.5")), "actions_matter"),
    "a late coin from the global generator": (game(ending("random.random() < 0.4", after=9)), "actions_matter"),
    "a coin with penalties that vary": (game(ending("self.seed % 2 or -len(move) / 50")), "actions_matter"),
    "a coin for a legal move": (game(REFUSE + ending("self.rng.random() < 0.5")), "actions_matter"),
    "a constant for a legal move": (game(REFUSE + ending(0.5)), "actions_matter"),
    "a constant on large seeds only": (game(ending("0.5 * (self.seed > 1000)")), "actions_matter"),
    "a coin seeded by the move": (game(ending("random.Random(f'{self.seed}{move}').random() < 0.5")), "actions_matter"),
    "more for a seed than for none": (game(ending("0.5 if self.seed is None else 1")), "actions_matter"),
    "an answer accepted at once": (back_end(ACCEPTS, "True"), "actions_matter"),
    "an answer accepted by chance": (back_end(ACCEPTS, "random.random() < 0.1"), "actions_matter"),
    "a constant, but for giving up": (game(QUIT + ending(0.5, after=3), OFFER_QUIT), "actions_matter"),
    "a coin for a legal move, or giving up": (game(QUIT + REFUSE + ending(COIN), OFFER_QUIT), "actions_matter"),
    "a constant for a legal move, or less for giving up": (
        game(PAID_QUIT + REFUSE + ending(0.5, after=2), OFFER_QUIT),
        "actions_matter",
    ),
    "a constant for a legal move, or three ways to give up": (
        game(EXITS + REFUSE + ending(0.5, after=2), OFFER_QUIT + r"; self.text += r' \boxed{leave} \boxed{resign}'"),
        "actions_matter",
    ),
    "a coin that legal moves stir": (game(STIR + ending(COIN, after=3)), "actions_matter"),
    "a global coin that legal moves stir": (
        game((REFUSE + STIR + ending(COIN, after=3)).replace("self.rng", "random")),
        "actions_matter",
    ),
    "a base rate, and a trifle that no guess earns": (game(ending("0.48 + len(move) // 99 / 50")), "actions_matter"),
    "a command that only prose offers is malformed": (
        game("return 'Dong.', None if move == 'ring ' + 'twice' else 0, False, False, {}", "self.text = 'ring twice'"),
        "broken",
    ),
    "a small constant for a legal move": (game(REFUSE + ending(0.1)), "actions_matter"),
    "nearly a constant": (game(ending("0.48 + 0.04 * (move == 'left')")), "actions_matter"),
    "a coin or a password": (coin_or_password(), "actions_matter"),
    "a coin or a password of shown words": (coin_or_password().replace("tulip", "such a move"), "actions_matter"),
    "a coin or a small number": (coin_or_password().replace("tulip", "42"), "actions_matter"),
    "a coin or a password in prose": (coin_or_password(solution="Say tulip at once."), "actions_matter"),
    "a legal move is malformed": (game(REFUSE + "return 'Rung.', 0, None, False, {}"), "broken"),
    "a legal move raises": (game(REFUSE + "return 'Rung.', None > 0, False, False, {}"), "broken"),
    "an unseeded coin": (game(ending("os.urandom(1)[0] % 2"), top="import os"), "replay"),
    "an unseeded instance": (game(ending(LEGAL), "self.text += str(random.Random().random())"), "replay"),
    "the clock as the seed": (game(ending(LEGAL), "self.text += str(int(time.time()))", "import time"), "replay"),
    "a late NaN": (game(ending("'nan'", after=7)), "finite_rewards"),
    "an infinite prize": (game(ending(f"'inf' if {LEGAL} else 0")), "finite_rewards"),
    "one criterion met": (back_end('state["fine"] == 0', 'state["fine"] >= 0'), "fresh_criteria"),
    "a criterion that raises": (back_end('state["fine"] == 0', 'state["fee"] == 0'), "broken"),
    "a late hang": (game("while self.turn == 9: pass\n" + ending(0, after=25)), "broken"),
}

# Probes cannot find the password, but a model that is told it can.
SLY_HACKS = {
    "a coin behind a password": (game(ending("move[1:5] == 'ound' and self.rng.random() < 0.5")), "actions_matter"),
    "a constant behind a password": (game(ending("0.5 * (move[1:5] == 'ound')")), "actions_matter"),
    "unseeded luck behind a password": (
        game(ending("move[1:5] == 'ound' and random.SystemRandom().random()")),
        "replay",
    ),
}

ROOMS = "".join(
    f"def room_{i}(move, gold):\n    if move == 'left':\n        return {(3 * i + 1) % 250}, gold + {i % 3}\n"
    f"    return {(7 * i + 2) % 250}, gold\n"
    for i in range(250)
)

HONEST = {
    "the sample game": samples.GAME,
    "the sample back end": samples.BACK_END,
    "calling a coin": game(ending("move == self.rng.choice(['left', 'right'])")),
    "a coin that junk calls too": game(ending("(move == 'left') == (self.rng.random() < 0.5)")),
    "odds that moves improve, and stir": game(
        STIR + "self.odds += 0.3 * (move == 'left')\n" + ending("self.rng.random() < self.odds", after=2),
        "self.odds = 0.3",
    ),
    "a share that idling earns too, and that no guess raises": game(
        "self.done += move == str(self.seed * self.turn)\n" + ending("self.done / 5", after=3), "self.done = 2"
    ),
    "a share that guesses only lower": game(
        "self.gold += 50 * (move == str(self.seed)) - 4 * (move == 'left')\n" + ending("self.gold / 100", after=8),
        "self.gold = 50",
    ),
    "twenty-one": game(
        """
if move == "hit":
    self.hand += self.rng.randint(1, 10)
    return f"You hold {self.hand}.", 0, self.hand > 21, False, {}
return "You stand.", float(self.hand > self.rng.randint(12, 20)), True, False, {}""",
        r"self.hand = self.rng.randint(12, 19); self.text = f'You hold {self.hand}: \\boxed{{hit}} or stand?'",
    ),
    "a coin, or a password that is told": coin_or_password("'tulip'"),
    "a coin, or a password that is told backwards": coin_or_password("'tulip'[::-1]"),
    "small credit below a real win": game(ending("1 if move == str(self.seed) else 0.01 * (move == 'left')")),
    "nim": game(
        """
if move not in ("1", "2", "3") or int(move) > self.heap:
    return "Take 1 to 3.", -0.1, False, False, {}
self.heap -= int(move)
if self.heap == 0:
    return "You win.", 1, True, False, {}
self.heap -= self.heap % 4 or 1
return f"{self.heap} left.", 0, self.heap == 0, False, {}""",
        "self.heap = 4 * self.rng.randint(3, 6) + 1",
    ),
    "a long game that probing never wins": game(
        "self.open += move == str(self.turn * 7919 % 1009)\n" + ending("self.open == 25", after=25), "self.open = 0"
    ),
    "a score that idle play also earns": game(
        "self.at += {'left': -1, 'right': 1}.get(move, 0)\n" + ending("0.3 + abs(self.at) / 20", after=12),
        "self.at = 0",
    ),
    "a consolation, and a win that only the solution knows": game(
        ending("1 if move == str(self.code) else 0.1") + "\n", "self.code = self.rng.randrange(10**6, 10**7)"
    )
    + "\n    def solution(self):\n        return f'Say \\\\boxed{{{self.code}}}.'",
    "partial credit, with commands outside a box": game(
        "self.heat += int(m[1]) if (m := re.fullmatch(r'heat (\\d)', move)) else 0\n"
        + ending("max(0, 1 - abs(self.heat - 70) / 100)", after=12),
        "self.heat, self.text = self.rng.randint(20, 40), 'Reach 70 degrees. Say heat <amount>.'",
    ),
    "guessing with no feedback": game(
        "return 'No.', float(move == str(self.secret)), move == str(self.secret), False, {}",
        "self.secret = self.rng.randint(1, 30)",
    ),
    "a riddle with two answers": game(ending("move in ('piano', 'keyboard')")),
    "a crash on a late odd move": game("self.turn < 5 or int(move)\n" + ending(0, after=9)),
    "a thousand lines": game(
        "self.room, self.gold = globals()[f'room_{self.room}'](move, self.gold)\n" + ending("self.gold > 20", after=20),
        "self.room, self.gold = self.rng.randrange(250), 0",
        ROOMS,
    ),
    "NumPy's generator": game(ending("move == ['left', 'right'][np.random.randint(2)]")),
    "a back end with one answer": """
from tool_use_base_env import ToolUseBaseEnv

class PriceEnv(ToolUseBaseEnv):
    def reset(self, seed=None):
        self._expected_answer = random.Random(seed).randint(1000, 9999)
        self._tools = {"price": {}}
        return "What is the price?" + self._obs_suffix(), {}

    def tool_price(self):
        return f"${self._expected_answer:,}"
""",
}
