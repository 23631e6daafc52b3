"""What `predict --out` costs, and how a report on many films opens.

python benchmarks/report.py FILMS [--films 10000]

FILMS is a folder of chest X-rays. The long report is of made-up results, and needs playwright and chromium.
"""

import argparse
import resource
import shutil
import tempfile
import time
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np

import pleura
from pleura.inference.model import expand
from pleura.reports.predictions import Link, draw, write_predictions


def cpu_ms(work, count):
    start = time.process_time()
    work()
    return 1000 * (time.process_time() - start) / count


def compare(name, model, files, scratch):
    alone = cpu_ms(lambda: model.predict(files), len(files))
    written = cpu_ms(lambda: pleura.report(model, files, out=scratch / name), len(files))
    print(f"{name}: {alone:.1f} ms of CPU a film, {written:.1f} with --out: {alone / written:.2f}x the rate")


def long_report(model, files, count, folder):
    from playwright.sync_api import sync_playwright

    folder.mkdir()
    real = [draw(folder, 1, *model.examine(file, "positive", True)) for file in files]

    def made_up():
        for number, one in enumerate(islice(cycle(real), count)):
            links = tuple(Link(*link[:2], f"{number}{link.file}") for link in one.overlays)
            yield replace(one, result=replace(one.result, path=f"films/{number:08}.png"), overlays=links)

    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    cost = cpu_ms(
        lambda: sum(1 for _ in write_predictions(folder, made_up(), {model.name: model.card})), count
    )
    growth = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    page = folder / "report.html"
    size = page.stat().st_size / 1e6
    print(f"{count:,} results: {cost:.2f} ms each, peak memory +{growth:.0f} MB, a page of {size:.0f} MB")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        tools = tab.context.new_cdp_session(tab)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})
        start = time.perf_counter()
        tab.goto(page.as_uri(), timeout=0)
        tab.evaluate("new Promise(requestAnimationFrame)")
        seconds = time.perf_counter() - start
        spent = {one["name"]: one["value"] for one in tools.send("Performance.getMetrics")["metrics"]}
        busy, layout = spent["TaskDuration"], spent["LayoutDuration"]
    print(f"It loads in {seconds:.1f} s: {busy:.2f} s of CPU, {layout:.2f} for layout")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--films", type=int, default=10_000, help="in the long report")
    parser.add_argument("--timed", type=int, default=300, help="films to time; a fifth as many large ones")
    options = parser.parse_args()
    model, files = pleura.load("chest-xray"), list(islice(expand(options.folder), 14))
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if options.films:
            long_report(model, files, options.films, scratch / "long")
        if options.timed:
            compare("as they are", model, list(islice(cycle(files), options.timed)), scratch)
            large = [scratch / f"{number}.tif" for number in range(len(files))]
            for file, path in zip(files, large, strict=True):
                pixels = cv2.resize(pleura.read(file).pixels, (2800, 3000)).astype(np.uint16)
                cv2.imwrite(path, pixels * (65535 // pixels.max()), [cv2.IMWRITE_TIFF_COMPRESSION, 1])
            compare("3,000 px", model, list(islice(cycle(large), options.timed // 5)), scratch)


if __name__ == "__main__":
    main()
