"""The `spade` section of a config. The defaults are the published games recipe."""

from dataclasses import dataclass, field

from jaxplay.errors import UserError, require_at_least
from jaxplay.methods.spade.prompts import SKILL_GLOSSES, Prompts
from jaxplay.sampling import ChatConfig


@dataclass(frozen=True)
class RewardConfig:
    band: tuple[float, float] = (0.4, 0.6)  # Mean returns that earn the whole plateau term.
    ramp: float = 0.25  # How far outside the band that term falls to 0.
    regret_weight: float = 0.4  # The plateau term has the rest.
    regret_scale: float = 0.15  # The regret that earns the whole regret term.

    def __post_init__(self) -> None:
        if not (self.band[0] <= self.band[1] and self.ramp > 0 and self.regret_scale > 0):
            raise UserError("band must be (low, high), and ramp and regret_scale must be above 0.")
        if not 0 <= self.regret_weight <= 1:
            raise UserError(f"regret_weight must be from 0 to 1, but it is {self.regret_weight}.")


@dataclass(frozen=True)
class MemoryConfig:
    size: int = 200  # Games remembered; the oldest go first.
    good_examples: int = 2  # Shown to the designer with their source.
    bad_examples: int = 1  # Named to the designer as too easy or too hard.

    def __post_init__(self) -> None:
        require_at_least(1, self, "size")
        require_at_least(0, self, "good_examples", "bad_examples")


@dataclass(frozen=True)
class SpadeConfig:
    games: int = 24  # Designed in a round.
    batch: int = 192  # Episodes in an update.
    steps_per_round: int = 4  # Updates on one set of games, and so the delay of the designer's update.
    hinted_plays: int = 16
    max_turns: int = 25
    attempts: int = 5  # To write a valid program, each with a fresh document.
    skills: tuple[str, ...] = tuple(SKILL_GLOSSES)
    active_skills: int = 3  # In a round; they rotate.
    document_words: int = 6000
    train_designer: bool = True
    max_role_weight: float = 50.0  # Caps the factor on the designer's advantages.
    designer_kl_weight: float = 0.0  # Added to grpo.kl_weight for the designer's tokens.
    eval_programs: str = ""  # A folder of held-out games.
    eval_plays: int = 8
    reward: RewardConfig = field(default_factory=RewardConfig)
    memory: MemoryConfig = field(default_factory=MemoryConfig)
    designer: ChatConfig = field(default_factory=lambda: ChatConfig(16384, temperature=0.6, top_k=20, top_p=0.95))
    agent: ChatConfig = field(default_factory=lambda: ChatConfig(8192, temperature=0.6, top_k=20, top_p=0.95))
    hint: ChatConfig = field(default_factory=lambda: ChatConfig(4096, temperature=0.3, top_p=0.9))
    prompts: Prompts = field(default_factory=Prompts)

    def __post_init__(self) -> None:
        require_at_least(1, self, "games", "batch", "steps_per_round", "max_turns", "attempts", "active_skills")
        require_at_least(1, self, "document_words", "eval_plays")
        require_at_least(0, self, "hinted_plays", "max_role_weight", "designer_kl_weight")
        if self.active_skills > len(self.skills):
            raise UserError(f"active_skills is {self.active_skills}, but there are only {len(self.skills)} skills.")
