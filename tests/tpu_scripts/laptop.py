"""A user's machine: a small checkout that holds the scripts, an empty home, and a way to the pretend cloud."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from tests.offline import offline_command, offline_environment
from tests.tpu_scripts import fake_gcloud
from tests.tpu_scripts.cloud import Cloud

HERE = Path(__file__).parent
SCRIPTS = HERE.parents[1] / "tpu_scripts"
TYPE = ("--type", "v6e-32")
TRAIN = ("--", "train", "spade_games_4b", "--workdir", "gs://near/run")
AWKWARD = ["a  b", "", "it's", '"$HOME"', "$(touch x) `touch x`", "; & | > x", "*", "~", "\\n\\", "é\n%USER%\n", "--"]
# The scripts promise to run on it.
OLDEST_PYTHON = next(Path(sys.base_prefix).parent.glob("3.9.*/bin/python3"), sys.executable)


class Laptop:
    def __init__(self, folder, real_gcloud):
        self.folder, self.checkout, self.cloud = folder, folder / "my checkout", Cloud(folder / "cloud")
        for name in ("cloud", "home", "bin", "tmp"):
            (folder / name).mkdir()
        shutil.copytree(SCRIPTS, self.checkout / "tpu_scripts", ignore=shutil.ignore_patterns("__pycache__"))
        (self.checkout / "version").write_text("first")

        inherited = offline_environment(folder / "home")
        kept = {
            k: v
            for k, v in inherited.items()
            if not k.startswith(("CLOUDSDK_", "GIT_", "SSH_", "HF_TOKEN", "JAXPLAY_API", "WANDB_"))
        }
        (folder / "bin/python3").symlink_to(OLDEST_PYTHON)
        self.environment = kept | {
            "CLOUDSDK_CONFIG": inherited["CLOUDSDK_CONFIG"],
            "PATH": f"{folder}/bin:{HERE}/stubs/laptop:{os.environ['PATH']}",
            "CLOUDSDK_PYTHON": sys.executable,
            "TMPDIR": str(folder / "tmp"),
            "FAKE_CLOUD": str(self.cloud.folder),
            "JAXPLAY_POLL_SECONDS": "0.02",
        }
        self.git("init")
        self.git("add", ".")

        self.prefix, self.patience, self.background, self.server = [], 30, [], None
        if real_gcloud:
            self.prefix, self.patience = offline_command([sys.executable, HERE / "mock_api.py"]), 120
        else:
            self.server = fake_gcloud.serve(self.cloud)
            self.environment["FAKE_GCLOUD_PORT"] = str(self.server.server_address[1])
            (folder / "bin/gcloud").symlink_to(HERE / "stubs/gcloud")

    def shorten(self, file, **limits):
        """In this checkout's copy of the scripts."""
        path = self.checkout / "tpu_scripts" / file
        for name, value in limits.items():
            text, count = re.subn(rf"^{name} = .*", f"{name} = {value!r}", path.read_text(), flags=re.MULTILINE)
            assert count == 1
            path.write_text(text)

    def git(self, *words):
        subprocess.run(["git", *words], cwd=self.checkout, env=self.environment, check=True, capture_output=True)

    def start(self, script, *words, target=("pod", "--zone", "us-east5-b"), shell=()):
        log = self.folder / f"output-{len(self.background)}"
        with log.open("w") as output:
            process = subprocess.Popen(
                [*self.prefix, *shell, self.checkout / "tpu_scripts" / f"{script}.sh", *target, *words],
                cwd=self.folder,
                env=self.environment,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        process.output = log.read_text
        self.background.append(process)
        return process

    def ends(self, process, status=0):
        self.wait_for(lambda: process.poll() is not None)
        assert process.returncode == status, process.output()
        return process.output()

    def run(self, script, *words, status=0, **options):
        return self.ends(self.start(script, *words, **options), status)

    def wait_for(self, condition):
        deadline = time.monotonic() + self.patience
        while not condition():
            assert time.monotonic() < deadline, "\n".join(process.output() for process in self.background)
            time.sleep(0.01)

    def wait_for_starts(self, jobs):
        self.wait_for(lambda: len(self.cloud.lines("starts")) >= 2 * jobs)

    def end_job(self, *statuses):
        for worker, status in enumerate(statuses):
            self.cloud.write(f"exit-w-{worker}", str(status))

    def arguments(self, worker):
        return (self.cloud.home(worker) / "arguments").read_text().split("\0")[:-1]

    def close(self):
        for process in self.background:
            if process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        if self.server:
            self.server.shutdown()
            self.server.server_close()
        self.cloud.destroy_workers()
