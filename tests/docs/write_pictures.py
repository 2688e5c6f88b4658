"""Take the manual's pictures: the explorer on drawn car parks with made-up detections, and the report on a fixture.

usage: python -m tests.docs.write_pictures (Python 3.11 or later)
"""

import io
import random
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

from PIL import Image, ImageChops, ImageDraw
from playwright.sync_api import sync_playwright

import cocobridge as cb
from tests.support import FIXTURES, ROOT, dataset, det, obj, write_json

SIZES = {"car": (50, 100), "van": (58, 128), "motorbike": (20, 58)}
PAINTS = ("#e8e8e6", "#23272e", "#9aa3ad", "#27508f", "#7d2630", "#d9d2bd", "#31604a")
IMAGES = 60


def car_park(chance):
    """Return a picture from above, and each vehicle's box and class."""
    grain = Image.effect_noise((640, 480), 5).convert("RGB")
    picture, vehicles = ImageChops.multiply(grain, Image.new("RGB", (640, 480), "#b4b9c2")), []
    pen = ImageDraw.Draw(picture)
    for top in (25, 305):
        for left in range(chance.randrange(10, 50), 560, 90):
            pen.line([left, top, left, top + 150], "#d5d8dc", 2)
            if chance.random() < 0.7:
                category = chance.choice([1, 1, 1, 2, 3])
                width, height = list(SIZES.values())[category - 1]
                x, y = left + 45 - width / 2 + chance.uniform(-6, 6), top + 75 - height / 2 + chance.uniform(-9, 9)
                pen.rounded_rectangle([x + 4, y + 4, x + width + 4, y + height + 4], 12, "#34383f")
                pen.rounded_rectangle([x, y, x + width, y + height], 12, chance.choice(PAINTS))
                for start, end in ([(0.24, 0.4), (0.74, 0.85)], [(0.14, 0.27)], [(0.4, 0.75)])[category - 1]:
                    pen.rounded_rectangle([x + 5, y + start * height, x + width - 5, y + end * height], 4, "#141c28")
                vehicles.append(((x, y, width, height), category))
    return picture, vehicles


def write_car_parks():
    chance, objects, found = random.Random(3), [], []
    for image in range(1, IMAGES + 1):
        picture, vehicles = car_park(chance)
        picture.save(f"img{image}.jpg", quality=92)
        for box, category in vehicles:
            objects.append(obj(box, category, image))
            spread, guess = chance.choice([2] * 14 + [14]), 1 if chance.random() < 0.15 else category
            score = round(chance.betavariate(7 if category < 3 else 3, 2), 3)
            found.append(det([abs(side + chance.gauss(0, spread)) for side in box], score, guess, image))
    write_json(Path("car_parks.json"), dataset(objects, SIZES, IMAGES))
    write_json(Path("model.json"), found)


def save(tab, name):
    tab.wait_for_selector("#tiles[aria-busy=false]")
    tab.wait_for_load_state("networkidle")
    Image.open(io.BytesIO(tab.screenshot())).quantize(256, Image.Quantize.FASTOCTREE).save(
        ROOT / "docs/images" / name, optimize=True
    )


def main():
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.set_viewport_size({"width": 1400, "height": 760})
        write_car_parks()
        with cb.explore("car_parks.json", ["model.json"], browser=False) as explorer:
            tab.goto(explorer.url)
            save(tab, "explorer.png")
        with chdir(FIXTURES / "study"):
            runs = ["detectron2/test/coco_instances_results.json", "ultralytics/test/predictions.json"]
            tab.goto(cb.report("test.json", runs, output=Path(scratch, "report.html")).output.as_uri())
        save(tab, "report.png")


if __name__ == "__main__":
    main()
