"""The page in real Chromium, with the network off."""

import shutil

import polars as pl
import pytest
from playwright.sync_api import sync_playwright

import tdoffline

MARKUP = "<img src=x onerror=alert(1)>"
LABELS = [MARKUP, "</script><b>", "$\\frac{1$ or $2", "{{ 7 * 7 }}", "状態 &amp;", "NA"]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("no chromium on PATH: .ci/browser installs it")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser, tmp_path):
    """Open a model's report. The test fails on any request, console message, error or dialog."""
    context, events = browser.new_context(offline=True), []

    def open_report(model, data=None, width=1200):
        address = tdoffline.report(model, data, output=tmp_path / "report.html").path.as_uri()
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("request", lambda asked: asked.url == address or events.append(asked.url))
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", lambda error: events.append(error.message))
        page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
        page.goto(address)
        return page

    open_report.events = events
    yield open_report
    context.close()
    assert events == []


def bandit(states, rewards, action="go"):
    rows = {"state": states, "action": action, "reward": rewards, "next_state": states}
    return pl.DataFrame(rows).with_columns(terminated=True)


def column(page, number):
    return page.locator(f"#states tbody tr:visible td:nth-child({number})").all_inner_texts()


def sort(page, title):
    page.locator("#states th", has_text=title).get_by_role("button").click()


@pytest.mark.parametrize("width", [1200, 360])
def test_a_grid_report_shows_every_part_within_the_screen(visit, width):
    log = tdoffline.collect(steps=5000)
    page = visit(tdoffline.learn(log, history=True), log, width)
    for chart in ("worth", "values", "coverage", "support", "curve"):
        assert page.locator(f"#{chart}-chart svg").bounding_box()["width"] > 250
    assert page.locator("#arrows path").count() == 24  # At the target, the policy stays put.
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_labels_show_as_text(visit, tmp_path):
    path = tmp_path / f"{MARKUP}.parquet"
    pl.concat([bandit(LABELS, 1.0, MARKUP), bandit(LABELS, 0.0)]).write_parquet(path)
    page = visit(tdoffline.learn(path))
    assert sorted(column(page, 1)) == sorted(LABELS)
    assert set(column(page, 2)) == {MARKUP}
    assert MARKUP in page.inner_text("#changes")
    assert MARKUP in page.inner_text("header")
    assert MARKUP in page.inner_text("#command")
    assert "$\\frac{1$ o" in page.text_content("#values-chart")
    assert page.locator("img").count() == 0
    assert page.locator("script").count() == 1


def test_search_finds_labels_in_any_letter_case(visit):
    page = visit(tdoffline.learn(bandit(["Ward 1", "ward 2", "home", MARKUP], 1.0)))
    for typed, found in [("WARD", ["Ward 1", "ward 2"]), ("<img", [MARKUP]), (".*", [])]:
        page.fill("#search", typed)
        assert column(page, 1) == found
        assert page.inner_text("#shown") == f"{len(found)} shown"
    page.fill("#search", "")
    assert len(column(page, 1)) == 4


def test_sorting_is_by_number_with_missing_values_last(visit):
    large = 2**53
    log = bandit([-5, 9, 10, large, large + 1], [2.0, -30.0, 1000.0, -4.0, 0.0])
    log = log.with_columns(terminated=pl.col("state") != large + 1).with_columns(next_state=7)
    page = visit(tdoffline.learn(log, algo="td0"))
    sort(page, "Fitted value")
    assert column(page, 1) == ["9", str(large), "-5", "10", str(large + 1)]
    assert column(page, 2)[-1] == "-"
    sort(page, "Fitted value")
    assert column(page, 1) == ["10", "-5", str(large), "9", str(large + 1)]
    sort(page, "State")
    sort(page, "State")
    assert column(page, 1) == [str(large + 1), str(large), "10", "9", "-5"]
    page.fill("#search", "-")
    assert column(page, 1) == ["-5"]


def test_the_page_runs_no_script_but_its_own(visit):
    page = visit(tdoffline.solve())
    ran = page.evaluate(
        """() => {
            const script = document.createElement("script");
            script.textContent = "window.ran = true";
            document.body.append(script);
            return window.ran ?? false;
        }"""
    )
    assert ran is False
    page.wait_for_load_state("networkidle")
    assert "Content Security Policy" in visit.events.pop()
