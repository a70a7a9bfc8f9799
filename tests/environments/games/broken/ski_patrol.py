"""A model-written game, as test data.

It fails on legal moves, and probes must reject it.
"""

import random
import re


class SkiPatrolEnv:
    """The winning move returns four values, so only the solution meets the fault."""

    def __init__(self, max_turns=12):
        self.max_turns = max_turns
        self.reset()

    def reset(self, seed=None):
        rng = random.Random(seed)
        self.buried = rng.randint(120, 880)
        self.probes = 0
        self.shovels = 2
        self.turn = 0
        return self.slope("A skier lies under the snow, between 100 and 900 metres down the run."), {}

    def slope(self, news):
        return (
            f"{news}\nProbes made: {self.probes}. Shovels: {self.shovels}.\n"
            "Commands: \\boxed{listen at N}, \\boxed{dig at N}"
        )

    def listen(self, metres):
        self.probes += 1
        gap = self.buried - metres
        if gap == 0:
            return "The beacon is right below."
        return f"The beacon is {abs(gap)} metres {'down' if gap > 0 else 'up'} the run."

    def rescue(self):
        return "You pull the skier out.", 1.0, True, {}

    def step(self, action):
        self.turn += 1
        late = self.turn >= self.max_turns
        found = re.search(r"\\boxed\{(listen|dig) at (\d{1,4})\}", action.lower())
        if not found:
            return self.slope("The wind takes your words."), 0.0, False, late, {}
        metres = int(found[2])
        if found[1] == "listen":
            return self.slope(self.listen(metres)), 0.0, False, late, {}
        if metres == self.buried:
            return self.rescue()
        self.shovels -= 1
        if not self.shovels:
            return "Your last shovel breaks.", 0.0, True, False, {}
        return self.slope("Only snow."), 0.0, False, late, {}

    def close(self):
        pass

    def solution(self):
        return f"First listen at 500, and then dig at {self.buried}."
