"""Whatever the manual points at exists."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DOCS = sorted((ROOT / "docs").glob("*.md"))
PATH = r"(?<![\w./~-])(?:jaxplay|tests|examples|benchmarks|configs|tpu_scripts|docs)/[\w./-]*"

each_page = pytest.mark.parametrize("page", [ROOT / "README.md", ROOT / "CHANGELOG.md", *DOCS], ids=lambda p: p.name)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [target for target in targets if "://" not in target]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@each_page
def test_links_and_anchors_resolve(page):
    assert [link for link in links(page) if not resolves(page, link)] == []


@each_page
def test_the_paths_that_a_page_names_exist(page):
    paths = {path.rstrip(".") for path in re.findall(PATH, page.read_text())}
    assert [path for path in paths if not any(ROOT.glob(path.rstrip("/").replace("NAME", "*")))] == []


def test_the_readme_leads_to_every_page():
    assert {f"docs/{page.name}" for page in DOCS} <= set(links(ROOT / "README.md"))


def test_the_diagram_of_the_architecture_has_every_package_and_module():
    [diagram] = re.findall(r"```text\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S)
    found = [*(ROOT / "jaxplay").glob("[!_]*.py"), *(each.parent for each in ROOT.glob("jaxplay/*/__init__.py"))]
    assert {each.stem for each in found} <= set(re.findall(r"\w+", diagram))
