"""The report in a real browser, opened from a file, with every request to anything else refused."""

import json
import shutil

import pytest

from jaxplay.report import write_report

pytestmark = pytest.mark.slow

MARKUP = (
    """</script><!-- <script>document.title = 'ran'</script><img src=x onerror="document.title = 'ran'"><b id=bold>"""
)


@pytest.fixture
def open_report(tmp_path):
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("This needs Chromium.")
    problems = []
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"]) as browser,
    ):
        page = browser.new_page(offline=True)
        page.on("pageerror", problems.append)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: request.url.endswith("report.html") or problems.append(request.url))

        def open_report(*workdirs):
            page.goto(f"file://{write_report(workdirs, tmp_path / 'report.html')}")
            page.wait_for_selector(".detail h3")
            return page

        yield open_report
    assert not problems


def shown(page, run, tab):
    from playwright.sync_api import expect

    page.get_by_label("Run", exact=True).select_option(run)
    page.get_by_role("button", name=tab, exact=True).click()
    expect(page.get_by_role("button", name=tab, exact=True)).to_have_attribute("aria-pressed", "true")
    page.wait_for_selector(".list [aria-current]")
    return page.locator(".detail")


def test_four_methods_side_by_side(runs, open_report):
    page = open_report(*runs.values())
    for role in ("agent", "challenger", "solver", "planner", "executor"):
        assert page.get_by_role("img", name=f"Reward of the {role}").locator("polyline").count()
    assert page.get_by_role("img", name="Tasks by difficulty").count() == 4 and "NaN" not in page.inner_html("main")
    program = shown(page, "spade", "Programs")
    assert "class" in program.locator(".code .keyword").all_inner_texts() and "regret" in program.inner_text()
    hinted, unhinted = program.locator(".columns > div").all()
    assert "Say win." in hinted.inner_text() and "Say win." not in unhinted.inner_text()
    assert hinted.bounding_box()["y"] == unhinted.bounding_box()["y"]
    assert "Applies when" in shown(page, "sesa", "Skill cards").inner_text()
    assert {"met", "not met"} == set(shown(page, "scope", "Tasks").locator(".verdict").all_inner_texts())
    newest = sorted((runs["unified_players"] / "verdicts").iterdir())[-1].read_text().splitlines()[0]
    cells = [cell for row in json.loads(newest)["verdicts"] for versions in row for cell in versions]
    detail, task = shown(page, "unified_players", "Verdicts"), json.loads(newest)["task"]
    page.get_by_label("Page", exact=True).select_option(
        index=len(list((runs["unified_players"] / "verdicts").iterdir())) - 1
    )
    detail.get_by_role("heading", name=task).wait_for()
    titles = detail.locator(".matrix rect title").all_text_contents()
    assert [title.endswith("accepted") for title in titles] == [cell == 1 for cell in cells]
    page.get_by_label("Filter").fill("no such words")
    assert "Nothing here matches" in page.inner_text(".detail")
    page.get_by_label("Figure").select_option("grad_norm")
    assert page.get_by_role("img", name="grad_norm").locator("polyline").count() == 4


def test_markup_in_a_program_a_hint_a_passage_or_a_warning_is_text(runs, open_report):
    for file in (runs["spade"] / "programs").rglob("*"):
        if file.suffix in (".py", ".txt"):
            file.write_text(MARKUP)
    for file in (runs["scope"] / "proposals").iterdir():
        file.write_text(file.read_text().replace("It lies at", json.dumps(MARKUP)[1:-1]))
    (runs["scope"] / "warnings.jsonl").write_text(json.dumps({"step": 1, "text": MARKUP}) + "\n")
    page = open_report(runs["spade"], runs["scope"])
    assert shown(page, "spade", "Programs").locator("pre").all_text_contents()[:2] == [MARKUP] * 2
    assert (
        MARKUP in shown(page, "scope", "Tasks").text_content()
        and MARKUP in page.locator(".warnings li").all_text_contents()
    )
    assert page.title() == "jaxplay report" and not page.locator("main img, #bold, main script").count()
