"""How much text the chain removes, and how much of the lungs it touches.

python benchmarks/text_removal.py DATA    (the folder of public data; docs/preprocessing.md gives the method)
"""

import random
import sys
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pleura.imaging.canvas import placement, resize
from pleura.imaging.discovery import image_files
from pleura.imaging.reader import read_image
from pleura.preprocessing.text import covered, erase, find_text

EACH = 250
PHRASES = [
    "L",
    "R",
    "L",
    "R",
    "AP",
    "PA ERECT",
    "MOBILE",
    "Supine",
    "DOE^JANE",
    "12/03/2019",
    "ID 4471902",
    "110 kVp",
]
FONTS = ["STIXGeneral", "STIXGeneralBol", "cmss10", "cmtt10", "cmr10", None]  # none was trained on
# Left, top, right and bottom in the 1024-px films of nih-full-size. Model-labelled.
MARKERS = {
    "00000032_000": [(888, 68, 936, 156)],
    "00000150_004": [(916, 28, 992, 76)],
    "00000370_003": [(900, 92, 980, 220)],
    "00002578_000": [(952, 32, 1020, 180)],
    "00002704_029": [(964, 0, 1024, 52)],
    "00005090_003": [(904, 0, 960, 120)],
    "00009368_016": [(860, 0, 908, 144)],
    "00012306_000": [(868, 12, 916, 104)],
    "00014706_007": [(924, 20, 960, 64)],
    "00017124_004": [(848, 8, 908, 72), (264, 104, 308, 164), (12, 932, 152, 964)],
    "00019706_002": [(188, 4, 320, 40), (800, 32, 844, 68), (892, 4, 952, 68)],
    "00022416_018": [(92, 36, 136, 68), (44, 96, 176, 132), (916, 100, 972, 160)],
    "00026746_001": [(908, 40, 948, 80)],
    "00028924_009": [(896, 72, 936, 116)],
}


def shrunk(pixels):
    rows, columns = placement(*pixels.shape[::-1], 224)
    return resize(pixels, columns.stop - columns.start, rows.stop - rows.start)


def lung_area(shape):
    y, x = np.meshgrid(*(np.linspace(0, 1, length) for length in shape), indexing="ij")
    return ((abs(x - 0.5) - 0.19) / 0.16) ** 2 + ((y - 0.48) / 0.32) ** 2 < 1


def lungs_changed(pixels):
    film = shrunk(pixels)
    return (erase(film, find_text(pixels)) != film)[lung_area(film.shape)].mean()


def burnt(pixels, on_rim):
    """The film with a phrase on it, and the phrase's opacity."""
    height, width = pixels.shape
    name, size = random.choice(FONTS), height * random.uniform(0.025, 0.07)
    folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
    font = ImageFont.truetype(folder / f"{name}.ttf", size) if name else ImageFont.load_default(size)
    phrase = random.choice(PHRASES)
    _, _, right, bottom = font.getbbox(phrase)
    place = [random.uniform(0.2, 0.8), random.uniform(0.2, 0.8)]
    if on_rim:
        place = random.sample([random.random(), random.choice([0.03, 0.97]) + random.uniform(-0.03, 0.03)], 2)
    page = Image.new("L", (width, height))
    ImageDraw.Draw(page).text((place[0] * (width - right), place[1] * (height - bottom)), phrase, 255, font)
    ink = np.asarray(page) / 255
    white = np.iinfo(pixels.dtype).max
    shade = white if np.average(pixels, weights=ink) < 0.75 * white else 0
    return np.rint(pixels + (shade - pixels.astype(float)) * ink).astype(pixels.dtype), ink


def removed(pixels, on_rim, posed=False):
    """Whether nine tenths of a phrase's pixels are painted over; and whether, too, the error is halved."""
    marked, ink = burnt(pixels, on_rim)
    if posed:
        turns, step, negative = random.randrange(4), random.choice([1, -1]), random.random() < 0.5
        pixels, marked, ink = (np.rot90(each[:, ::step], turns).copy() for each in (pixels, marked, ink))
        pixels, marked = (~pixels, ~marked) if negative else (pixels, marked)
    text, clean, film, ink = (
        find_text(marked),
        shrunk(pixels).astype(float),
        shrunk(marked),
        shrunk(ink).clip(0),
    )
    before, after = (np.average(abs(each - clean), weights=ink) for each in (film, erase(film, text)))
    painted = np.average(covered(text, film.shape), weights=ink) >= 0.9
    return painted, painted and after < before / 2


def marker_covered(pixels, box):
    """The share painted over of the marker's strokes: the brighter part of its box, by Otsu's threshold."""
    left, top, right, bottom = box
    strokes = cv2.threshold(pixels[top:bottom, left:right], 0, 1, cv2.THRESH_OTSU)[1]
    return np.average(covered(find_text(pixels), pixels.shape)[top:bottom, left:right], weights=strokes)


def main(data):
    random.seed(0)
    tested = (data / "nih/test_list.txt").read_text().split()
    sources = {"nih, test patients": [data / "nih/images" / name for name in tested]}
    for name in (
        "shenzhen",
        "radiography",
        "iq-oth-nccd",
        "sars-cov-2-ct",
        "lung-tumour-slices/images",
        "ct-series",
    ):
        sources[name] = image_files(data / name)
    print("| images | count | removed: rim | rim, any pose | middle | lung area changed | images over 0.1% |")
    print("|---" * 7 + "|")
    for name, files in sources.items():
        films = [read_image(file).pixels for file in random.sample(files, min(EACH, len(files)))]
        ways = [(True,), (True, True), (False,)]
        shares = [np.mean([removed(film, *way) for film in films], axis=0) for way in ways]
        changed = np.array([lungs_changed(film) for film in films])
        figures = [
            *(f"{painted:.0%} ({restored:.0%})" for painted, restored in shares),
            f"{changed.mean():.3%}",
            f"{(changed > 0.001).mean():.1%}",
        ]
        print(f"| {name} | {len(films)} |", " | ".join(figures), "|", flush=True)
    films = {name: read_image(data / "nih-full-size" / f"{name}.png").pixels for name in MARKERS}
    shares = np.array([marker_covered(films[name], box) for name in MARKERS for box in MARKERS[name]])
    print(f"\nnih-full-size: {(shares >= 0.9).sum()} of {len(shares)} markers removed; the least covered:")
    print(
        np.sort(shares)[:6].round(2),
        f"Lung area changed: {np.mean([*map(lungs_changed, films.values())]):.3%}",
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
