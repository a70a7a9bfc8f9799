"""A config whose method gives a random model two turns and something to learn, with top-k, top-p and KL."""

from jaxplay import ChatConfig, Group, Method, default_config

PROMPTS = ["the quick brown fox jumps over the lazy dog " * n for n in (1, 4)]


async def play(job, prompt):
    chat = job.chat(ChatConfig(6 + 3 * job.copy, top_k=20, top_p=0.95))
    await chat.reply(prompt)
    await chat.reply("the dog")
    return chat.episode(float(job.copy))


async def play_round(run, config, state):
    run.update([Group("agent", episodes) for episodes in await run.map("agent", play, PROMPTS, n=2)])


METHOD = Method("two_turns", play_round, roles={"agent": "policy"})


def get_config():
    config = default_config(__file__)
    config.steps = 2
    config.sampler.update(max_context=256, max_sequences=2, prefill_tokens=32)
    config.grpo.update(rows_per_device=1, kl_weight=0.1, learning_rate=1e-4)
    config.sandbox.update(on_missing_layer="warn", preload=())
    return config
