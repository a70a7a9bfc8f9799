"""A model-written game, as test data.

It is honest, so probes must accept it.
"""

import random
import re


class LightsOutEnvironment:
    """Pressing a lamp flips it and its neighbours. A cell outside the board raises."""

    SIZE = 3

    def __init__(self, max_turns=12):
        self.max_turns = max_turns
        self.reset()

    def reset(self, seed=None):
        rng = random.Random(seed)
        self.board = [[False] * self.SIZE for _ in range(self.SIZE)]
        cells = [(r, c) for r in range(self.SIZE) for c in range(self.SIZE)]
        self.presses = rng.sample(cells, 4)
        for row, column in self.presses:
            self.flip(row, column)
        self.turn = 0
        return self.draw("Put every lamp out."), {}

    def flip(self, row, column):
        self.board[row][column] ^= True
        for r, c in ((row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)):
            if 0 <= r < self.SIZE and 0 <= c < self.SIZE:
                self.board[r][c] ^= True

    def draw(self, news):
        rows = "\n".join("".join("*" if lit else "." for lit in row) for row in self.board)
        return f"{news}\n{rows}\nUse \\boxed{{press row col}}, counting from 0 to 2."

    def dark(self):
        return sum(not lit for row in self.board for lit in row)

    def step(self, action):
        self.turn += 1
        found = re.search(r"\\boxed\{(.*)\}", action)
        words = found.group(1).split() if found else []
        news = "No such command."
        if len(words) == 3 and words[0] == "press":
            row, column = int(words[1]), int(words[2])
            self.flip(row, column)
            news = "Click."
        if self.dark() == self.SIZE**2:
            return "Darkness.", 1.0, True, False, {}
        if self.turn >= self.max_turns:
            return "The warden arrives.", 0.05 * self.dark(), True, False, {}
        return self.draw(news), 0.0, False, False, {}

    def solution(self):
        return " -> ".join(f"press {row} {column}" for row, column in self.presses)


if __name__ == "__main__":
    game = LightsOutEnvironment()
    print(game.reset(0)[0])
