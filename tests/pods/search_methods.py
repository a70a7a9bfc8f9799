"""One host of a scripted run of SESA and then of SCOPE. Each builds its index in its workdir."""

import sys

from jaxplay import hosts
from jaxplay.config import default_config
from tests.methods.searching import SCOPE, SESA, SMALL, role_of
from tests.pods.scripted_host import HostPolicy, local_checkpoint
from tests.scripted import train_with

corpus, workdir, steps = sys.argv[1:]

hosts.join()
folder = local_checkpoint()
for method, replies in (("sesa", SESA), ("scope", SCOPE)):
    config = default_config(method)
    config.update(steps=int(steps), data={"corpus": corpus}, sampler={"max_context": 32768})
    config[method].update(SMALL[method])
    policy = HostPolicy(folder, lambda prompt, seed, replies=replies: replies[role_of(prompt)](prompt, seed))
    train_with(policy, config, f"{workdir}/{method}")
    print(f"This host played {method}: {bool(policy.prompts)}.", flush=True)
