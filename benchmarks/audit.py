"""The audit's speed beside cleanvision's, and how well it finds copies and scans.

python benchmarks/audit.py speed FOLDER --images 4500 45000
python benchmarks/audit.py copies DATA
python benchmarks/audit.py slices DATA
"""

import argparse
import os
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from timing import timed

from pleura.datasets.cache import decode
from pleura.datasets.checks.cues import thumbnails
from pleura.datasets.checks.duplicates import find_duplicates
from pleura.datasets.loading import load_data
from pleura.datasets.splits import leak_groups
from pleura.imaging.discovery import image_files
from pleura.parallel import cores, thread_map
from pleura.preprocessing.chain import Preprocessing

CLEANVISION = "import sys, cleanvision; cleanvision.Imagelab(sys.argv[1]).find_issues(verbose=False)"
COPIES_A_CHANGE = 100


def speed(source: Path, counts: list[int], scratch: Path) -> None:
    """Each tool as a whole process with its default checks and no cache of its own, on the same files."""
    files = image_files(source)
    print(f"{cores()} cores\n")
    print("| images | tool | seconds | CPU seconds | peak memory, MB |\n|---|---|---|---|---|")
    for count in counts:
        folder = scratch / str(count)
        fill(folder, files, count)
        os.environ["PLEURA_CACHE"] = str(scratch / f"cache-{count}")
        seconds = {}
        for tool, arguments in (("pleura", ["-m", "pleura", "audit"]), ("cleanvision", ["-c", CLEANVISION])):
            seconds[tool], cpu, memory = timed(*arguments, folder)
            print(f"| {count:,} | {tool} | {seconds[tool]:.1f} | {cpu:.1f} | {memory:,.0f} |", flush=True)
        print(f"| {count:,} | ratio | {seconds['cleanvision'] / seconds['pleura']:.1f}x | | |", flush=True)


def fill(folder: Path, files: list[Path], count: int) -> None:
    """Two class folders with the files, and past their number with bent versions, which are no copies."""
    for name in "ab":
        (folder / name).mkdir(parents=True)

    def write(index: int) -> None:
        file = files[index % len(files)]
        target = folder / "ab"[index % 2] / f"{index}{file.suffix}"
        if index < len(files):
            target.write_bytes(file.read_bytes())
        else:
            cv2.imwrite(target, bent(cv2.imread(file, cv2.IMREAD_GRAYSCALE), np.random.default_rng(index)))

    list(thread_map(write, range(count)))


def bent(film, random):
    height, width = film.shape
    y, x = np.mgrid[:height, :width].astype(np.float32)
    shifts = random.normal(0, 0.025, (2, 5, 5)).astype(np.float32)
    dx, dy = (cv2.resize(shift, (width, height), interpolation=cv2.INTER_CUBIC) for shift in shifts)
    return cv2.remap(film, x + dx * width, y + dy * height, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def reencoded(film, random, quality=(25, 75)):
    encoded = cv2.imencode(".jpg", film, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(*quality))])[1]
    return cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE)


def resized(film, random, least=0.35):
    scale, method = random.uniform(least, 1.5), int(random.choice([cv2.INTER_LINEAR, cv2.INTER_AREA]))
    return cv2.resize(film, None, fx=scale, fy=scale, interpolation=method)


def cropped(film, random, most=0.05):
    top, bottom, left, right = (random.uniform(0, most, 4) * np.repeat(film.shape, 2)).round().astype(int)
    return film[top : film.shape[0] - bottom, left : film.shape[1] - right]


def brightened(film, random):
    return (film * random.uniform(0.7, 1.3) + random.uniform(-25, 25)).clip(0, 255).round().astype(np.uint8)


CHANGES = {
    "exact": lambda film, random: film,
    "JPEG, quality 25 to 75": reencoded,
    "resized to 35% to 150%": resized,
    "up to 5% cropped off each side": cropped,
    "up to 10% cropped off each side": lambda film, random: cropped(film, random, 0.1),
    "contrast within 30%, brightness within 25 levels": brightened,
    "gamma 0.6 to 1.6": lambda film, random: (255 * (film / 255) ** random.uniform(0.6, 1.6)).astype(
        np.uint8
    ),
    "5% crop, brightness, resizing and JPEG together": lambda film, random: reencoded(
        resized(brightened(cropped(film, random), random), random, 0.6), random, (60, 90)
    ),
}


def copies(data: Path, scratch: Path) -> None:
    """Plant changed copies among the data's images, and count those found and the patients joined."""
    manifest = load_data(data)
    random = np.random.default_rng(1)
    originals = random.permutation(len(manifest))[: COPIES_A_CHANGE * len(CHANGES)]
    kinds = [list(CHANGES)[index % len(CHANGES)] for index in range(len(originals))]
    planted = [str(scratch / f"{index}.png") for index in range(len(originals))]
    for row, kind, path in zip(originals, kinds, planted, strict=True):
        cv2.imwrite(path, CHANGES[kind](cv2.imread(manifest.paths[row], cv2.IMREAD_GRAYSCALE), random))
    both = manifest.take(np.concatenate([np.arange(len(manifest)), originals]))
    both = replace(both, paths=np.concatenate([manifest.paths, np.array(planted, object)]))
    found = find_duplicates(decode(both, Preprocessing()))

    nobody, linked = np.full(len(both), "", object), [*found.copies, *found.neighbours]
    groupings = leak_groups(nobody, found.copies), leak_groups(nobody, linked)
    hits = defaultdict(list)
    for copy, (row, kind) in enumerate(zip(originals, kinds, strict=True), len(manifest)):
        hits[kind].append([groups[row] == groups[copy] for groups in groupings])
    hits["all"] = [hit for each in hits.values() for hit in each]
    print("| change | planted | called a copy | kept in one split |\n|---|---|---|---|")
    for kind, each in hits.items():
        print("| {} | {} | {:.1%} | {:.1%} |".format(kind, len(each), *np.mean(each, axis=0)))
    if all(both.patients):
        merged = sum(len(rows) for rows in linked if len(set(both.patients[rows])) > 1)
        print(f"\nImages in a group with another patient's: {merged} of {len(both):,}")


def slices(data: Path) -> None:
    """The accuracy of naming each image after its nearest neighbour, with and without its own group."""
    films = decode(load_data(data), Preprocessing())
    found = find_duplicates(films)
    groups = found.groups(np.full(len(films), "", object))
    print(f"{len(films):,} images in {groups.max() + 1} groups, the largest of {np.bincount(groups).max()}")
    pixels = thumbnails(films).reshape(len(films), -1)
    similarity, classes = np.corrcoef(pixels - pixels.mean(0)), films.manifest.labels.argmax(1)
    for name, held_out in (("itself", np.arange(len(films))), ("its group", groups)):
        nearest = np.where(held_out[:, None] == held_out, -1, similarity).argmax(1)
        print(f"Nearest neighbour other than {name}: {(classes[nearest] == classes).mean():.1%} right")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["speed", "copies", "slices"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--images", type=int, nargs="+", default=[4500])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PLEURA_CACHE"] = scratch
        if options.measure == "speed":
            speed(options.data, options.images, Path(scratch))
        elif options.measure == "copies":
            copies(options.data, Path(scratch))
        else:
            slices(options.data)
