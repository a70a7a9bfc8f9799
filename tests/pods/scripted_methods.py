"""One host of a scripted run of SESA, SCOPE and UnifiedPlayers. The first two build an index in their workdir."""

import sys

from jaxplay.devices import hosts
from tests.pods.scripted_host import HostPolicy, local_checkpoint
from tests.scripted import train_with
from tests.small_runs import METHODS, script_of, small_config

corpus, workdir, steps = sys.argv[1:]

hosts.join()
folder = local_checkpoint()
for method in METHODS[1:]:
    config = small_config(method, corpus, int(steps), checkpoint={"every": 16})
    assert train_with(HostPolicy(folder, script_of(method)), config, f"{workdir}/{method}").prompts
