"""The metrics that say what the designer is writing, and whether it has collapsed."""

from collections import Counter
from collections.abc import Mapping, Sequence

from jaxplay.environments import GUARDS
from jaxplay.environments.measures import effective_count, state_variables
from jaxplay.methods.spade.designer import Design
from jaxplay.methods.spade.trials import Trial
from jaxplay.parts.scores import curriculum, mean, success

ENOUGH = 4  # Fewer programs than this say nothing about a collapse.


def design_metrics(designs: Sequence[Design], earlier: int) -> dict[str, float]:
    """`earlier` is the invalid programs of rounds that had no row of metrics."""
    programs = [design.game.code for design in designs if design.game and not design.game.flaw]
    sampled = earlier + len(programs) + sum(len(design.flawed) for design in designs)
    caught = Counter(flaw.kind for design in designs for _, flaw in design.flawed)
    metrics = {f"rejected/{kind}": float(caught[kind]) for kind in ("broken", "audit", *GUARDS)} | {
        "designer/programs": sampled,
        "designer/valid": len(programs) / max(1, sampled),
        "designer/programs_cut_off": sum(design.cut_off for design in designs) / max(1, sampled),
        "designer/unanswered": sum(len(design.unanswered) for design in designs),
    }
    if programs:
        metrics |= {
            "designer/duplicates": 1 - len(set(programs)) / len(programs),
            "curriculum/games": len(programs),
            "curriculum/diversity": effective_count(programs) / len(programs),
            "curriculum/lines": mean(code.count("\n") + 1 for code in programs),
            "curriculum/state_variables": mean(map(state_variables, programs)),
        }
    return metrics


def play_metrics(trials: Sequence[Trial]) -> dict[str, float]:
    episodes = [[each.episode for each in trial.unhinted] for trial in trials]
    return curriculum(map(success, episodes)) | {
        "curriculum/turns": mean(
            sum(message["role"] == "assistant" for message in episode.messages) for own in episodes for episode in own
        ),
        "designer/regret": mean(trial.regret for trial in trials),
    }


def collapses(metrics: Mapping[str, float]) -> list[str]:
    """The ways in which a round's designer has stopped giving the agent something to learn."""
    games, sampled = metrics.get("curriculum/games", 0), metrics["designer/programs"]
    repeats = games >= ENOUGH and metrics["curriculum/diversity"] * games < 1.5
    signs = {
        "it keeps writing the same program": repeats or metrics["rejected/duplicates"] >= max(ENOUGH - 1, sampled / 2),
        "under a fifth of its programs are valid": sampled >= ENOUGH and metrics["designer/valid"] < 0.2,
        "nearly all of its games are mastered": games >= ENOUGH and metrics["curriculum/mastered"] > 0.9,
        "nearly all of its games are intractable": games >= ENOUGH and metrics["curriculum/intractable"] > 0.9,
    }
    return [sign for sign, seen in signs.items() if seen]
