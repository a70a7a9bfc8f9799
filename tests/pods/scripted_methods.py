"""One host of a scripted run of SESA, SCOPE and UnifiedPlayers. The first two build an index in their workdir."""

import sys

from jaxplay import hosts
from jaxplay.config import default_config
from tests.methods import players, searching
from tests.pods.scripted_host import HostPolicy, local_checkpoint
from tests.scripted import train_with

corpus, workdir, steps = sys.argv[1:]

hosts.join()
folder = local_checkpoint()
for method, small, replies, role_of in (
    ("sesa", searching.SMALL["sesa"], searching.SESA, searching.role_of),
    ("scope", searching.SMALL["scope"], searching.SCOPE, searching.role_of),
    ("unified_players", players.SMALL, players.PLAYERS, players.role_of),
):
    config = default_config(method)
    config.update(steps=int(steps), data={"corpus": corpus}, sampler={"max_context": 32768})
    config[method].update(small)
    policy = HostPolicy(folder, lambda prompt, seed, says=replies, role=role_of: says[role(prompt)](prompt, seed))
    train_with(policy, config, f"{workdir}/{method}")
    assert policy.prompts
