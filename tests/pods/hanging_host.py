"""Host 1 works for longer than the watchdog's limit while host 0 waits, and then hangs."""

import time

from jaxplay.devices import hosts
from jaxplay.devices.watchdog import Watchdog
from jaxplay.progress import advance


def stuck():
    time.sleep(60)


hosts.join()
hosts.meet()
with Watchdog(minutes=3 / 60):
    for _ in range(0 if hosts.leads() else 50):
        time.sleep(0.1)
        advance()
    hosts.meet()
    print("The wait was no hang.", flush=True)
    hosts.meet() if hosts.leads() else stuck()
