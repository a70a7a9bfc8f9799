"""A model-written game, as test data.

It is honest, so probes must accept it.
"""

import random
import re


class GameEnv:
    """What every game of this family shares."""

    def __init__(self, max_turns=12):
        self.max_turns = max_turns

    def reset(self, seed=None):
        self.rng = random.Random(seed)
        self.turn = 0
        return self.begin(), {}

    def step(self, action):
        self.turn += 1
        found = re.search(r"\\boxed\{(.*)\}", action)
        news, won = self.apply(found.group(1).lower().strip() if found else "")
        if won:
            return self.finish(news, 1.0)
        if self.turn >= self.max_turns:
            return self.finish("Dawn comes.", self.credit())
        return news, 0.0, False, False, {}

    def finish(self, news, reward):
        return news, reward, True, False, {}

    def begin(self):
        raise NotImplementedError

    def apply(self, command):
        raise NotImplementedError

    def credit(self):
        return 0.0


class Observatory(GameEnv):
    HELP = "Commands: \\boxed{open dome}, \\boxed{slew to (bearing) degrees}, \\boxed{expose plate for (time) seconds}"

    def begin(self):
        self.bearing = self.rng.randrange(100, 360)
        self.exposure = self.rng.randrange(20, 90)
        self.open = False
        self.aim = 0
        return f"Photograph the comet before dawn.\n{self.HELP}"

    def apply(self, command):
        if command == "open dome":
            self.open = True
            return f"The comet hangs opposite bearing {(self.bearing + 180) % 360}.\n{self.HELP}", False
        if slew := re.fullmatch(r"slew to (\d+) degrees", command):
            self.aim = int(slew[1])
            seen = self.open and self.aim == self.bearing
            return f"The meter asks for twice {self.exposure / 2} seconds." if seen else "Empty sky.", False
        if shot := re.fullmatch(r"expose plate for (\d+) seconds", command):
            won = self.open and self.aim == self.bearing and int(shot[1]) == self.exposure
            return "A perfect plate." if won else "The plate is spoiled.", won
        return f"Nothing happens.\n{self.HELP}", False

    def credit(self):
        return 0.3 * self.open + 0.3 * (self.aim == self.bearing)

    def solution(self):
        return "Open the dome, turn half a circle from the bearing given, and double the meter's figure."
