import re
import shutil
import subprocess

import pytest

from tests.tpu_scripts.laptop import SCRIPTS

NEWER_THAN_BASH_3_2 = (
    r"\b(mapfile|readarray|coproc|BASHPID|EPOCHSECONDS)\b|\b(declare|local) -[Agnlu]|wait -n|\[\[ -v "
    r"|\$\{[^}]*(,,|\^\^|@[QEPAa]|\[-1\])\}|\|&|&>>|;;?&|exec \{"
)
NOT_ON_MACOS = r"\b(flock|setsid|timeout|realpath|sha256sum|nproc)\b|sed -[iu]|readlink -f|date -d|grep -P"


def test_the_laptops_side_avoids_what_macos_lacks():
    paths = [*SCRIPTS.glob("*.sh"), *SCRIPTS.glob("lib/*.sh")]
    lines = [line for path in paths for line in path.read_text().splitlines()]
    assert lines
    assert [line for line in lines if re.search(f"{NEWER_THAN_BASH_3_2}|{NOT_ON_MACOS}", line)] == []


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("shellcheck"), reason="This needs shellcheck.")
def test_shellcheck_finds_nothing():
    result = subprocess.run(["shellcheck", *SCRIPTS.rglob("*.sh")], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
