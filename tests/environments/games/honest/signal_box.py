"""A model-written game, as test data.

It is honest, so probes must accept it.
"""

import random
import re


class Track:
    def __init__(self, name, train):
        self.name = name
        self.train = train


class SignalBox:
    """Shunt four trains until each stands at the platform that its timetable names."""

    TRAINS = ("express", "freight", "sleeper", "mail")
    PLATFORMS = ("P1", "P2", "P3", "P4")

    def __init__(self, max_turns=14):
        self.max_turns = max_turns
        self.reset()

    def reset(self, seed=None):
        self.rng = random.Random(seed)
        self.timetable = dict(zip(self.PLATFORMS, self.rng.sample(self.TRAINS, 4), strict=True))
        order = list(self.timetable.values())
        while sum(a == b for a, b in zip(order, self.timetable.values(), strict=True)) > 2:
            self.rng.shuffle(order)
        self.tracks = [Track(name, train) for name, train in zip(self.PLATFORMS, order, strict=True)]
        self.turn = 0
        return self.render("The night shift left the trains anywhere."), {}

    def render(self, news):
        yard = "; ".join(f"{track.name} holds the {track.train}" for track in self.tracks)
        return (
            f"{news}\n{yard}.\nTo read the timetable, box the word consult and a platform. To exchange two trains, "
            "box their platforms joined by a double-headed arrow of three characters."
        )

    def placed(self):
        return sum(self.timetable[track.name] == track.train for track in self.tracks)

    def step(self, action):
        self.turn += 1
        found = re.search(r"\\boxed\{(.*)\}", action)
        text = found.group(1).upper().strip() if found else ""
        news = "The signaller shrugs."
        if asked := re.fullmatch(r"CONSULT (P[1-4])", text):
            news = f"{asked[1]} expects the {self.timetable[asked[1]]}."
        elif pair := re.fullmatch(r"P([1-4]) ?<-> ?P([1-4])", text):
            a, b = self.tracks[int(pair[1]) - 1], self.tracks[int(pair[2]) - 1]
            a.train, b.train = b.train, a.train
            news = "Points clatter."
        share = self.placed() / len(self.tracks)
        over = share == 1 or self.turn >= self.max_turns
        return self.render(news), share if over else 0.0, over, False, {}

    def solution(self):
        return "Consult every platform, then exchange trains until the yard matches the timetable."
