"""The page in a real browser, against a real process."""

import re
import shutil
from contextlib import contextmanager

import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.processes import started

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
expect.set_options(timeout=30_000)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        page, errors = playwright.chromium.launch(executable_path=CHROMIUM).new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on(
            "request",
            lambda request: re.match("(blob:)?http://127.0.0.1|data:", request.url) or errors.append(request.url),
        )
        yield page
        assert errors == []


@contextmanager
def serving(run, gallery, *overrides):
    """Its address. It ends with a SIGKILL."""
    with started(
        f"checkpoint={run}/checkpoints/best.ckpt", f"gallery={gallery}", *overrides, module="rvsl.serve"
    ) as process:
        yield next(line for line in process.stdout if line.startswith("Open ")).split()[1]


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_text(name, exact=True).click()
    return pd.read_csv(download.value.path(), dtype=str)


def test_search_filter_label_restart_and_save(page, run, tracks, tmp_path):
    cards, given = page.locator(".card"), f"output_dir={tmp_path}"
    with serving(run, tracks, given, "port=0", "token=abc") as address:
        page.goto(address)
        expect(cards).to_have_count(24)
        expect(cards.first).to_contain_text("=south, pass 11")
        cards.nth(2).get_by_role("link").click()
        expect(cards.first).to_contain_text("north, pass 9")
        page.get_by_label("Camera").select_option("north")
        expect(cards).to_have_count(12)
        page.get_by_label("From").fill("2026-01-31T08:07")
        expect(cards).to_have_count(5)
        assert downloaded(page, "Download CSV").track_id.sort_values().tolist() == ["10", "11", "7", "8", "9"]

        cards.first.get_by_text("Compare").click()
        expect(page.locator("#frames img")).to_have_count(3)
        for key in ("d", "ArrowLeft", "s", "Escape"):  # a change of mind
            page.keyboard.press(key)
        expect(cards.nth(1).get_by_role("link")).to_be_focused()
        with page.expect_response(re.compile("/matches")):  # An undo shows the results again.
            for key in "dsu":
                page.keyboard.press(key)
        pressed = page.locator(".card [aria-pressed=true]")
        expect(page.locator("#cards")).to_have_attribute("aria-busy", "false")
        expect(pressed).to_have_text(["Same", "Different"])
        expect(page.locator("#answers-link")).to_have_text("Answers (2)")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")

    with serving(run, tracks, given, f"port={re.search(r':([0-9]+)', address)[1]}", "token=abc"):
        page.reload()
        expect(cards).to_have_count(5)
        expect(pressed).to_have_text(["Same", "Different"])
        page.locator("#answers-link").click()
        expect(cards).to_have_count(2)
        rows = downloaded(page, "Save as manifest").dropna(subset="vehicle_id")
        assert (len(rows), set(rows.track_id), rows.vehicle_id.nunique()) == (6, {"9"}, 1)


def test_an_empty_folder_fills_and_a_frame_is_searched_by_its_box_at_a_phones_width(page, run, tracks, tmp_path):
    (gallery := tmp_path / "gallery").mkdir()
    frame, cards = Image.new("RGB", (640, 360), "grey"), page.locator(".card")
    frame.paste(Image.open(tracks.parent / "north_3_0.png").resize((160, 180)), (320, 90))
    frame.save(tmp_path / "frame.png")
    page.set_viewport_size({"width": 360, "height": 740})
    with serving(run, gallery, "port=0") as address:
        page.goto(address)
        expect(page.locator("#note")).to_contain_text("The gallery is empty")
        for vehicle in range(5):
            shutil.copy(tracks.parent / f"north_{vehicle}_0.png", gallery / f"<img src=x onerror=fail()> {vehicle}.png")
        expect(cards).to_have_count(5)
        page.locator("#file").set_input_files(tracks)
        expect(page.locator("#note")).to_contain_text("all.csv is not a JPEG")
        page.locator("#file").set_input_files(tmp_path / "frame.png")
        expect(page.locator("#note")).to_contain_text("draw a box")
        shown = page.locator("#query-image").bounding_box()
        for press, across, down in ((page.mouse.down, 0.5, 0.25), (page.mouse.up, 0.75, 0.75)):
            page.mouse.move(shown["x"] + across * shown["width"], shown["y"] + down * shown["height"])
            press()
        expect(page.locator("#box")).to_have_value("320,90,160,180")
        expect(page.locator("#note")).not_to_contain_text(re.compile("draw a box|Loading"))
        expect(cards.first).to_contain_text("<img src=x onerror=fail()> 3.png")
        cards.first.get_by_role("button", name="Same vehicle").click()
        expect(page.locator("#answers-link")).to_have_text("Answers (1)")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
