import math
import re

import pytest
from playwright.sync_api import expect

from lab.reports import render
from lab.results.model import Case, Series

MARKUP = "</script><img src=x onerror=alert(1)><!--"


@pytest.fixture
def visit(browser, tmp_path):
    """Open a run's page, and fail if it raises an error or asks for any other file."""
    context = browser.new_context(offline=True)
    page = context.new_page()
    file = tmp_path / "report.html"
    wrong = []
    page.on("pageerror", lambda error: wrong.append(error))
    page.on("console", lambda message: wrong.append(message.text))
    page.on("request", lambda request: request.url.startswith(file.as_uri()) or wrong.append(request.url))

    def visit(run):
        file.write_text(render(run, "html"))
        page.goto(file.as_uri())
        return page

    yield visit
    context.close()
    assert wrong == []


@pytest.fixture
def regression(runs):
    lines = [f"line {number}" for number in range(1, 20_001)]
    lines[9_999] = f"error: tail overrun {MARKUP}"
    (runs.folder / "patched.log").write_text("\n".join(lines))
    (runs.folder / "base.log").write_text("all is well\n")
    good = {"outcome": "passed", "log": "base.log"}
    bad = {"outcome": "failed", "log": "patched.log", "excerpt": lines[9_999], "excerpt_line": 10_000}
    checks = []
    for opt in ("O0", "O2"):
        for target in ("x86_64", "aarch64/sve128", "aarch64/sve256"):
            broken = (opt, target) == ("O2", "aarch64/sve256")
            checks += runs.sides("tail", target, good, bad if broken else good, {"OPT": opt})
            checks += runs.sides(MARKUP, target, good, good, {"OPT": opt})
    return runs.of(*checks)


def test_a_click_leads_to_the_first_error_and_on_to_base(visit, regression):
    page = visit(regression)
    cell = page.locator("#grid a.bad")
    expect(cell).to_have_text(re.compile(r"base ok →\s*patched ✗ REGRESSED"))
    cell.click()
    expect(page.locator(".first-error")).to_have_text(f"error: tail overrun {MARKUP}")
    expect(page.locator(".first-error")).to_be_in_viewport()
    expect(page.locator("dialog .command")).to_contain_text(
        "--target aarch64/sve256 --check tail --set OPT=O2"
    )
    page.get_by_role("button", name="base").click()
    expect(page.locator(".log")).to_have_text("all is well")
    assert page.locator("img").count() == 0
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()


def test_by_keyboard_alone(visit, regression):
    page = visit(regression)
    page.keyboard.press("/")
    page.keyboard.type("tail")
    for key in ["Tab"] * 4 + ["ArrowDown", "ArrowRight", "ArrowRight", "Enter"]:
        page.keyboard.press(key)
    expect(page.locator(".first-error")).to_be_in_viewport()
    expect(page.locator(".log")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator("#grid a.bad")).to_be_focused()


def test_filters(visit, regression):
    page = visit(regression)
    rows = page.locator("#grid tbody tr:visible")
    expect(rows).to_have_count(4)
    page.get_by_label("OPT").select_option("O2")
    expect(rows).to_have_count(2)
    page.get_by_label("Show").select_option("changed")
    expect(rows.locator("th")).to_have_text(["tail OPT=O2"])
    page.get_by_label("Target").select_option("x86_64")
    expect(rows).to_have_count(0)


def luminance(colour):
    channels = [int(part) / 255 for part in re.findall(r"\d+", colour)[:3]]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_mark_has_a_word_and_enough_contrast(visit, runs, scheme):
    page = visit(
        runs.of(*(runs.check(name, outcome=name) for name in ("passed", "failed", "blocked", "error")))
    )
    page.emulate_media(color_scheme=scheme)
    expect(page.locator("#grid a")).to_have_text(["✓ ok", "✗ FAIL", "! blocked", "? lab error"])
    colours = "cell => [getComputedStyle(cell.lastChild).color, getComputedStyle(cell).backgroundColor]"
    for cell in page.locator("#grid a").all():
        ink, ground = map(luminance, cell.evaluate(colours))
        assert (ink > ground) == (scheme == "dark")
        assert (max(ink, ground) + 0.05) / (min(ink, ground) + 0.05) >= 4.5


def test_plots_take_any_numbers(visit, runs):
    wide = tuple((sign * 10.0**power, 0.5) for sign in (-1, 1) for power in range(-320, 309, 4))
    series = (
        Series(name="tanh", x_label="input", y_label="ULP", points=(*wide, (0, math.inf), (math.nan, 1))),
        Series(name="memory", x_label="s", y_label="MiB", points=((0, 5), (1, 9), (2, 7)), style="line"),
        Series(name="timings", x_label="round", y_label="s", points=((1, 0),)),
    )
    page = visit(runs.of(runs.check(series=series)))
    labels = [plot.get_attribute("aria-label") for plot in page.locator("#plots svg").all()]
    assert labels == [
        "ULP against input; highest infinite",
        "MiB against s; highest 9",
        "s against round; highest 0",
    ]
    expect(page.locator("#plots svg").first).to_contain_text("input (log)")


def test_fifty_thousand_cases_are_searched_but_not_all_drawn(visit, runs):
    cases = tuple(
        Case(name=f"test_{n}", outcome="failed" if n == 41_234 else "passed") for n in range(50_000)
    )
    page = visit(runs.of(runs.check("suite", outcome="failed", cases=cases)))
    names = page.locator("#cases tbody td:first-child")
    expect(names.first).to_have_text("test_41234")
    assert page.locator("*").count() < 1000
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#cases")).to_contain_text("26 to 50 of 50,000")
    page.get_by_label("Name").fill("test_49999")
    expect(names).to_have_text(["test_49999"])


def test_a_log_outside_the_run_is_not_read(visit, runs):
    (runs.folder.parent / "private.txt").write_text("not for the page")
    page = visit(runs.of(runs.check(log="../private.txt")))
    page.locator("#grid a").click()
    expect(page.locator("dialog")).to_contain_text("The log is not in the run's folder.")
