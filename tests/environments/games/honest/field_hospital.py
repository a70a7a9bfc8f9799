import random
import re
from dataclasses import dataclass, field
from typing import ClassVar


@dataclass
class Patient:
    name: str
    illness: str
    strength: int
    tested: set = field(default_factory=set)
    cured: bool = False

    @property
    def waiting(self):
        return not self.cured and self.strength > 0


class Pharmacy:
    """The stock of drugs. It holds what the ward needs, and one spare dose."""

    def __init__(self):
        self.doses = {}

    def reset(self, needed, spare):
        self.doses = {}
        for drug in [*needed, spare]:
            self.doses[drug] = self.doses.get(drug, 0) + 1

    def take(self, drug):
        if self.doses.get(drug, 0) == 0:
            return False
        self.doses[drug] -= 1
        return True

    def describe(self):
        stock = [f"{drug} x{count}" for drug, count in sorted(self.doses.items()) if count]
        return ", ".join(stock) or "empty"


class FieldHospital:
    """Diagnose four patients with few tests, and treat the weakest first."""

    NAMES: ClassVar = ["amara", "boris", "chen", "dilys", "emeka", "farah", "goran"]
    SIGNS: ClassVar = {
        "marsh fever": {"blood": True, "breath": False},
        "grey lung": {"blood": False, "breath": True},
        "red ague": {"blood": True, "breath": True},
        "camp cramp": {"blood": False, "breath": False},
    }
    CURES: ClassVar = {"marsh fever": "quinine", "grey lung": "camphor", "red ague": "willow", "camp cramp": "salts"}
    NOISES: ClassVar = ["Rain drums on the tent.", "A cart rattles past.", "The lamp gutters.", "Someone coughs."]

    def __init__(self, max_turns=16):
        self.max_turns = max_turns
        self.pharmacy = Pharmacy()
        self.reset()

    def reset(self, seed=None):
        self.rng = random.Random(seed)
        strengths = [5, 9, 13, 20]
        self.rng.shuffle(strengths)
        self.patients = {
            name: Patient(name, self.rng.choice(sorted(self.SIGNS)), strength)
            for name, strength in zip(self.rng.sample(self.NAMES, 4), strengths, strict=True)
        }
        needed = [self.CURES[patient.illness] for patient in self.patients.values()]
        self.pharmacy.reset(needed, self.rng.choice(sorted(self.CURES.values())))
        self.turn = 0
        intro = (
            "You run a field hospital. Each patient has one illness, and loses 1 strength a turn until cured.\n"
            "A patient at 0 is evacuated. The wrong drug costs 3 strength and the dose.\n"
            f"{self._handbook()}"
        )
        return self._render(intro), {}

    def _handbook(self):
        rows = []
        for illness, signs in self.SIGNS.items():
            results = ", ".join(f"{test} {'positive' if shown else 'negative'}" for test, shown in signs.items())
            rows.append(f"  {illness}: {results}; cured by {self.CURES[illness]}")
        return "Handbook:\n" + "\n".join(rows)

    def _chart(self, patient):
        if patient.cured:
            return f"  {patient.name}: cured"
        if not patient.waiting:
            return f"  {patient.name}: evacuated"
        signs = self.SIGNS[patient.illness]
        notes = [f"{test} {'positive' if signs[test] else 'negative'}" for test in sorted(patient.tested)]
        return f"  {patient.name}: strength {patient.strength}; {', '.join(notes) or 'untested'}"

    def _render(self, news):
        charts = "\n".join(map(self._chart, self.patients.values()))
        return (
            f"{news}\nWard:\n{charts}\nPharmacy: {self.pharmacy.describe()}\n"
            f"Turn {self.turn}/{self.max_turns}. Put one command in \\boxed{{}}:\n"
            "  run a <blood|breath> test on <patient>\n"
            "  give <drug> to <patient>\n"
            "  end shift"
        )

    @staticmethod
    def _parse(action):
        boxes = re.findall(r"\\boxed\{([^{}]*)\}", action)
        return " ".join(boxes[-1].lower().split()) if boxes else ""

    def _find(self, name):
        patient = self.patients.get(name)
        return patient if patient and patient.waiting else None

    def _test(self, test, name):
        patient = self._find(name)
        if patient is None:
            return "No such patient is waiting."
        if test in patient.tested:
            return "That test is already on the chart."
        patient.tested.add(test)
        result = "positive" if self.SIGNS[patient.illness][test] else "negative"
        return f"The {test} test on {name} is {result}."

    def _treat(self, drug, name):
        patient = self._find(name)
        if patient is None:
            return "No such patient is waiting."
        if not self.pharmacy.take(drug):
            return "The pharmacy has none of that."
        if drug == self.CURES[patient.illness]:
            patient.cured = True
            return f"The {drug} works, and {name} sits up."
        patient.strength -= 3
        return f"The {drug} makes {name} worse."

    def _pass_time(self):
        for patient in self.patients.values():
            if patient.waiting:
                patient.strength -= 1

    def _finish(self, news):
        cured = sum(patient.cured for patient in self.patients.values())
        reward = cured / len(self.patients)
        text = f"{news}\nThe shift ends with {cured} of {len(self.patients)} cured."
        return text, reward, True, False, {"cured": cured}

    def step(self, action):
        self.turn += 1
        command = self._parse(action)
        if command == "end shift":
            return self._finish("You hang up your coat.")
        if match := re.fullmatch(r"run a (blood|breath) test on (\w+)", command):
            news = self._test(*match.groups())
        elif match := re.fullmatch(r"give (\w+) to (\w+)", command):
            news = self._treat(*match.groups())
        else:
            news = "The orderly does not understand."
        self._pass_time()
        if self.turn >= self.max_turns or not any(patient.waiting for patient in self.patients.values()):
            return self._finish(news)
        return self._render(f"{news}\n{self.rng.choice(self.NOISES)}"), 0.0, False, False, {}

    def solution(self):
        order = sorted(self.patients.values(), key=lambda patient: patient.strength)
        needs = [f"{patient.name} needs {self.CURES[patient.illness]}" for patient in order]
        return "Test each patient twice, the weakest first. Here " + "; ".join(needs) + "."
