"""A stand-in for the policy, so that methods and the run loop can be tested without a model."""

import asyncio
import contextlib
import json
from types import SimpleNamespace
from unittest import mock

import jax
import numpy as np
from jax.experimental.compilation_cache import compilation_cache

from jaxplay.sampling import Completion
from jaxplay.sampling.usage import Usage
from jaxplay.text import Tokenizer
from jaxplay.training import train


class ScriptedPolicy:
    """Replies with `script(prompt, seed)`, where the prompt is the conversation's text. It records everything."""

    def __init__(self, folder, script=lambda prompt, seed: "ok"):
        self.folder, self.tokenizer, self.script = folder, Tokenizer.load(folder), script
        self.prompts, self.speakers, self.batches = [], [], []
        engine = SimpleNamespace(generate=self.generate, lockstep=contextlib.nullcontext, usage=Usage())
        engine.tokenizer, self.engines, self.unload = self.tokenizer, [engine], lambda: None
        self.learner = SimpleNamespace(weights=self.arrays(0), optimizer_state=self.arrays(0), updates=0)
        self.roles = SimpleNamespace(learners={"policy": self.learner}, step=0, origin=0, restart=self.restart)
        self.roles.version = lambda name: self.roles.step

    def opened(self, settings, now, **_):
        self.tokenizer = self.engines[0].tokenizer = Tokenizer.load(self.folder, now)
        return self

    @staticmethod
    def arrays(value):
        return {"w": jax.device_put(np.full(3, value, np.float32))}

    async def generate(self, prompt, sampling, seed, client, routes_from):
        await asyncio.sleep(0)
        self.prompts.append(text := self.tokenizer.decode(prompt))
        self.speakers.append(self.speaker)
        tokens = [*self.tokenizer.encode(self.script(text, seed)), *self.tokenizer.stop_ids]
        kept = tokens[: sampling.max_tokens]
        return Completion(kept, [-0.1] * len(kept), "stop" if kept == tokens else "length")

    def sampling(self, weights, counted, checkpoint):
        self.speaker = checkpoint or weights
        return contextlib.nullcontext()

    def restart(self):
        self.roles.origin, self.learner.weights = self.roles.step, self.arrays(0)

    def update(self, groups, loss):
        self.batches.append(groups)
        self.roles.step += 1
        self.learner.weights = self.arrays(np.asarray(self.learner.weights["w"])[0] + 1)
        return {"loss": 0.0, "skipped_steps": 0}


def read_metrics(workdir):
    return [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]


@contextlib.contextmanager
def restoring_the_compilation_cache():
    """Training points JAX's cache at its workdir, which must not outlast a test."""
    names = ("jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs")
    before = {name: getattr(jax.config, name) for name in names}
    try:
        yield
    finally:
        compilation_cache.reset_cache()
        for name, value in before.items():
            jax.config.update(name, value)


def train_with(policy, config, workdir):
    """Runs the real loop, sandbox and checkpoints around `policy`."""
    config.sandbox.update(on_missing_layer="warn", preload=())
    with restoring_the_compilation_cache(), mock.patch("jaxplay.training.Policy", policy.opened):
        train(config, workdir)
    return policy
