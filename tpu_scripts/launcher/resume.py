"""What the supervisor's VM runs, at each boot and after a crash."""

from __future__ import annotations

import contextlib
import json
import os

from .command import Command
from .detached import ORDERS, SupervisorVm
from .gcloud import CallFailed, Failure, say
from .options import Options
from .records import Records
from .scripts import Session, call_hook
from .slices import SCRIPTS


def main() -> None:
    os.chdir(SCRIPTS.parent)
    home = SCRIPTS.parents[1]
    if not (home / ORDERS).exists():  # The run is over, and the VM could not delete itself.
        return
    orders = json.loads((home / ORDERS).read_bytes())
    session = Session(Options(**orders["options"]), orders["owner"])
    checkout = {name: (home / name).read_bytes() for name in ("checkout.tar.gz", "install.sh")}
    try:
        session.supervisor(checkout, orders["keys"]).run()
    except Failure as error:
        say(str(error))
        call_hook(session.options, "failed", str(error))
    (home / ORDERS).unlink()
    with contextlib.suppress(CallFailed):
        log = (home / "supervisor.log").read_bytes()[-(2**20) :]
        Records(Command(session.options.words), session.gcloud).write("supervisor.log", log)
    SupervisorVm(session.options, session.gcloud).delete()


if __name__ == "__main__":
    main()
