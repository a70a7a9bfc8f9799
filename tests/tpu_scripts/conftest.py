import shutil

import pytest

from tests.tpu_scripts.laptop import TYPE, Laptop


def _laptop(folder, *programs):
    for program in ("git", *programs):
        if not shutil.which(program):
            pytest.skip(f"This needs {program}.")
    laptop = Laptop(folder, real_gcloud="gcloud" in programs)
    yield laptop
    laptop.close()


@pytest.fixture
def laptop(tmp_path):
    yield from _laptop(tmp_path)


@pytest.fixture
def pod(tmp_path):
    """A laptop on which the workers' side can run too, which takes Linux's tools."""
    yield from _laptop(tmp_path, "flock", "setsid")


@pytest.fixture
def ready(pod):
    pod.run("create", *TYPE)
    pod.run("setup")
    return pod


@pytest.fixture
def real(tmp_path):
    yield from _laptop(tmp_path, "gcloud", "flock", "setsid", "ssh-keygen", "ssh-agent")
