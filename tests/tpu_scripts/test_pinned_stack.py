import re
import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.tpu_scripts.laptop import SCRIPTS

LINES = [line for line in (SCRIPTS / "requirements.txt").read_text().splitlines() if not line.startswith("#")]
PINS = dict(line.split("==") for line in LINES)


def test_every_line_is_a_plain_pin():
    assert [line for line in LINES if not re.fullmatch(r"[a-z0-9-]+==[0-9][a-z0-9.]*", line)] == []
    assert len(PINS) == len(LINES)


def test_the_pins_cover_the_project_with_every_extra_that_a_run_may_need():
    project = tomllib.loads((SCRIPTS.parent / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    needed = extras.keys() - {"cuda", "test", "lint"}
    for requirement in map(Requirement, project["dependencies"] + [pin for name in needed for pin in extras[name]]):
        assert PINS[canonicalize_name(requirement.name)] in requirement.specifier, requirement
    assert PINS["jaxlib"] == PINS["jax"]
    assert "libtpu" in PINS


def test_the_stack_has_no_serving_or_cluster_framework():
    assert [name for name in PINS if re.match(r"vllm|ray($|-)|pathways|tpu-inference|torch|tensorflow$", name)] == []
