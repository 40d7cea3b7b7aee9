"""The page in headless Chromium, which must be on the PATH."""

import re
import runpy
import shutil
import sys

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.cli.test_review import load
from tests.support import ROOT

README = (ROOT / "README.md").read_text(encoding="utf-8")
CHROMIUM = shutil.which("chromium")
_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]

pytestmark = [pytest.mark.skipif(not CHROMIUM, reason="there is no chromium"), pytest.mark.xdist_group("browser")]
expect.set_options(timeout=120_000)


@pytest.fixture
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_OFFLINE)


def open_tab(browser, review, **viewport):
    page = browser.new_page(viewport=viewport or None)
    page.goto(review.address)
    expect(page.locator("#search")).to_be_focused()
    return page


def row_on(page):
    return int(page.get_attribute("#row", "data-row"))


def press(page, key, typed=""):
    """Leave the row by the keyboard, and return its number."""
    row = row_on(page)
    page.keyboard.type(typed)
    page.keyboard.press(key)
    expect(page.locator("#row")).not_to_have_attribute("data-row", str(row))
    return row


def test_the_readmes_tickets_are_measured_by_keyboard_alone(browser, start, run, monkeypatch):
    _, propose, command, predict = re.search(r"```sh\n(python examples/tickets.*?)\n```", README, re.S)[1].splitlines()
    monkeypatch.setattr(sys, "argv", ["tickets.py"])
    example = runpy.run_path(str(ROOT / "examples" / "tickets.py"), run_name="__main__")
    texts, truth = zip(*map(example["ticket"], range(1, 401)), strict=True)
    run(propose.removeprefix("pllkit "))
    review = start(f"{command.removeprefix('pllkit review ')} --review 30")
    page = open_tab(browser, review)
    sides = []
    for _ in range(20):
        expect(page.locator("#text")).to_have_text(texts[row_on(page)])
        offered = [text.split()[0] for text in page.locator("#offered button").all_inner_texts()]
        right = truth[row_on(page)]
        sides.append(offered.index(right) if right in offered else None)
        press(page, *{0: ["ArrowLeft"], 1: ["ArrowRight"], None: ["Enter", right]}[sides[-1]])
    assert {0, 1} <= set(sides)
    for _ in range(10):
        expect(page.locator("#offered")).to_be_hidden()
        press(page, str(1 + sorted(set(truth)).index(truth[row_on(page)])))
    expect(page.locator("#stage")).to_contain_text("Doubtful")
    expect(page.locator("#interval")).to_contain_text("from 10 random rows")
    expect(page.locator("#suggestions")).to_contain_text("were accepted")
    more = page.inner_text("#to-halve").split()[1]
    page.locator("#random").press("Enter")
    expect(page.locator("#stage")).to_contain_text(f"Random row · {more} to go")
    page.locator("#finish").press("Enter")
    expect(page.locator("#summary")).to_contain_text("Wrote tickets.model")
    review.printed()
    assert (load("weak_review.csv")["label"] == list(truth)).mean() > 0.95
    assert run(predict.removeprefix("pllkit "))[0] == 0


def test_many_classes_odd_texts_and_two_tabs_on_a_narrow_window(browser, start):
    markup = "<img src=x onerror=\"document.title='ran'\">"
    names = [*(f"card_fee_{number}" for number in range(147)), "Café", "other", "<b>bold</b>"] * 3
    pd.DataFrame({"<i>note</i>": markup + "x" * 300, "vote1": names, "vote2": names}).to_csv("odd.csv")
    review = start("odd.csv")
    page = open_tab(browser, review, width=340, height=700)
    assert page.inner_text("#fields").count(markup) == 1
    assert page.locator("#fields img, #fields i, #classes b").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 340

    given = {press(page, "Enter", "fee 14"): "card_fee_14", press(page, "Enter", "cafe"): "Café"}
    page.keyboard.type("card fee 1")
    page.keyboard.press("ArrowDown")
    given[press(page, "Enter")] = "card_fee_10"
    given[press(page, "Enter", "other")] = "other"
    given[press(page, "-")] = "none of the above"
    slip = press(page, "Enter", "bold")
    press(page, "Control+z")
    page.reload()
    expect(page.locator("#search")).to_be_focused()
    assert row_on(page) == slip
    second = open_tab(browser, review)
    given[press(second, "?")] = "?"
    expect(page.locator("#row")).to_have_attribute("data-row", str(row_on(second)))

    review.kill()
    page.keyboard.press("?")
    expect(page.locator("#problem")).to_contain_text("did not reply")
    start("odd.csv").finish()
    assert load("odd_review.csv").query("checked != ''")["checked"].to_dict() == given
