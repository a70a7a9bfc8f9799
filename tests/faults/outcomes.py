import json

from tests.scripted import read_metrics


def finished_steps(workdir):
    return sorted(int(each.name) for each in (workdir / "checkpoints").glob("*") if each.name.isdigit())


def outcome(workdir):
    """The rewards of every step, and the last checkpoint's state with the checksums of its arrays."""
    rewards = [{k: v for k, v in row.items() if k == "step" or k.endswith("/reward")} for row in read_metrics(workdir)]
    saved = json.loads((workdir / f"checkpoints/{finished_steps(workdir)[-1]}/run/metadata").read_text())
    return rewards, saved
