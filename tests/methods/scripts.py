"""What a scripted policy says in SPADE, and ways to read what it was trained on."""

GAME = """\
import random

class DiceEnv:
    def reset(self, seed=None):
        return f"Puzzle {random.random()}", {}

    def step(self, action):
        if "crash" in action:
            raise KeyError(action)
        return "Again.", float(action == "\\\\boxed{win}"), "wait" not in action, False, {}"""


def script(designer=lambda: GAME, agent=None, hint="Say win."):
    """By default the agent wins with a hint, and half the time without."""

    def reply(prompt, seed):
        if "DESIGN" in prompt:
            return f"Here:\n```python\n{designer()}\n```"
        if "ADVISE" in prompt:
            return hint
        return agent or ("I think \\boxed{win}" if "Hint:" in prompt or seed % 2 else "\\boxed{lose}")

    return reply


def roles(groups):
    return "".join(group.role[0] for group in groups)


def agent_episodes(policy):
    return [e for groups in policy.batches for group in groups if group.role == "agent" for e in group.episodes]
