"""Records the README's animation of a backward pass: `python tools/record_explorer.py`. It needs Chromium."""

import io
import shutil
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import tapegrad as tg
from tapegrad import Tensor

TARGET = Path(__file__).parents[1] / "docs" / "images" / "explorer.gif"
MILLISECONDS = 2500  # for each step


def page_to_show() -> str:
    x = Tensor(2.0, requires_grad=True)
    h = 3 * x
    f = x.sin() + h * x
    return tg.explore(f).html


def backward_steps(html: str) -> list[Image.Image]:
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-lcd-text"])
        page, frames = browser.new_page(viewport={"width": 780, "height": 470}), []
        page.set_content(html)
        page.keyboard.press("b")
        while page.locator("#step .backward").count():
            frames.append(Image.open(io.BytesIO(page.screenshot())).convert("RGB"))
            page.keyboard.press("ArrowRight")
        return frames


if __name__ == "__main__":
    first, *others = backward_steps(page_to_show())
    durations = [MILLISECONDS] * len(others) + [2 * MILLISECONDS]
    first.save(TARGET, save_all=True, append_images=others, duration=durations, loop=0, optimize=True)
