"""Drives the explorer in a real browser, from a saved file."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import Tensor, nn

playwright = pytest.importorskip("playwright.sync_api")


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["google-chrome", "chromium"])), None)
    if program is None:
        pytest.skip("needs Chromium or Chrome")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, which must raise no error and ask for nothing but its own file."""
    page, errors, requests = browser.new_page(viewport={"width": 900, "height": 600}), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))

    def opened(_x):
        page.goto(Path(tg.explore(_x).save(tmp_path / "my graph.html")).as_uri())
        return page

    yield opened
    page.close()
    assert errors == [] and len(requests) == 1


def titles(page, kind=".box"):
    return page.locator(f"#world {kind} > b").all_text_contents()


def find(page, name):
    page.fill("#search", name)
    page.keyboard.press("Enter")


def test_stepping_by_buttons_keys_and_the_slider(show):
    x = Tensor(3.0, requires_grad=True, name="x")
    page = show(x * x + x.sin())
    leaf = page.locator(".box.input")
    page.click("#next")
    assert (titles(page, ".forward"), leaf.inner_text()) == (["t1 = x × x"], "x\nvalue 3")
    assert "t1 = 3 × 3 = 9" in page.inner_text("#step") and titles(page, ".waiting") == ["t2 = sin(x)", "t3 = t1 + t2"]
    for key in ("b", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    assert titles(page, ".backward") == ["t2 = sin(x)"] and "grad -0.99 + …" in leaf.inner_text()
    assert page.locator("path.backward").count() == 1
    page.locator("#slider").fill("7")
    assert "grad x = -0.99 + 3 + 3 = 5.01" in page.inner_text("#step")


def test_opening_closing_searching_and_moving(show):
    model = nn.Sequential({"blocks": nn.Sequential(*[nn.ResidualBlock(4) for _ in range(12)])})
    page = show(model(tg.ones((2, 4))).sum())
    closed = titles(page)
    page.click("text=blocks.0: ResidualBlock")
    assert "blocks.0.body: Sequential" in titles(page)
    page.click("text=blocks.0: ResidualBlock")
    assert titles(page) == closed

    find(page, "blocks.9.body.1.weight")
    assert titles(page, ".selected") == ["weight"] and "(4, 4) float32" in page.inner_text("#details")
    places = page.eval_on_selector_all(".box", "boxes => boxes.map(x => x.getBoundingClientRect())")
    for a, b in itertools.combinations(places, 2):
        assert max(a["left"] - b["right"], b["left"] - a["right"], a["top"] - b["bottom"], b["top"] - a["bottom"]) > 0

    before = page.locator(".selected").bounding_box()
    assert 0 < before["x"] < 500 and 0 < before["y"] < 550
    page.mouse.move(before["x"] + 9, before["y"] + 9)
    page.mouse.down()
    page.mouse.move(before["x"] + 59, before["y"] + 9)
    page.mouse.up()
    assert page.locator(".selected").bounding_box()["x"] == pytest.approx(before["x"] + 50, abs=1)
    page.click("#larger")
    assert page.locator(".selected").bounding_box()["width"] == pytest.approx(before["width"] * 1.25, abs=1)


def test_names_that_hold_markup_stay_text(show):
    name = "</script><!--<img src=x onerror='throw 1'>&amp; $graph"
    model = nn.Sequential({"<i>layer</i>": nn.Linear(1, 1)})
    page = show(lambda: model(Tensor([1.0], requires_grad=True, name=name)).sum())
    find(page, "<img")
    assert titles(page, ".selected") == [name] and page.inner_text("#details h2") == name
    page.click("#next")
    assert name in page.inner_text("#step") and "<i>layer</i>: Linear" in titles(page, "div")
    assert page.locator("img, #world i, #step i, #details i").count() == 0


def test_a_vanishing_gradient_shows_at_a_glance(show):
    def program():
        signal = Tensor([1.0, 2.0], requires_grad=True)
        for _ in range(6):
            signal = signal.sigmoid()
        return signal.sum()

    page = show(program)
    heights = page.eval_on_selector_all("#bars i", "bars => bars.map(x => x.offsetHeight)")
    assert len(heights) == 7 and heights[:6] == sorted(set(heights[:6]))
    assert (
        len(set(page.eval_on_selector_all(".tinted", "boxes => boxes.map(x => x.style.getPropertyValue('--tint'))")))
        == 8
    )
    page.click("#bars span >> nth=1")
    assert titles(page, ".selected") == ["t3 = sigmoid"]
    find(page, "signal.sum")  # no name has this, but a line does
    assert titles(page, ".selected") == ["t8 = sum"]


def test_the_first_nan_stands_out_in_the_dark(show):
    with np.errstate(all="ignore"):
        page = show((Tensor([1.0, -1.0], requires_grad=True, name="x") * 2).log().sum())
    page.emulate_media(color_scheme="dark")
    page.click("#culprit")
    assert titles(page, "[data-flag='first nan'].bad.selected") == ["t2 = log"]
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 23, 28)"
