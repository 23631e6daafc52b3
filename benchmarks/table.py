"""Time and memory of a large label table, from its text to its split, at two sizes. Linux only.

python benchmarks/table.py [--rows 40000 400000] [--layouts plain nih chexpert] [--folder KEEP]

Making the files takes about as long as the measuring; `--folder` keeps them.
Each figure is of a new process. The images are empty files, entered in the cache as if they had been decoded.
"""

import argparse
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pleura.datasets.cache import decode, stores
from pleura.datasets.decoding import stamp
from pleura.datasets.loading import load_data
from pleura.datasets.loading.layouts import chexpert, nih
from pleura.datasets.splits import assign_splits, leak_groups
from pleura.preprocessing.chain import Preprocessing

FILMS_A_PATIENT = 4
FILMS_A_FOLDER = 10_000
TABLES = {"plain": "labels.csv", "nih": "Data_Entry_2017.csv", "chexpert": "train.csv"}
HEADERS = {
    "plain": "path,label,patient,sex,age",
    "nih": "Image Index,Finding Labels,Follow-up #,Patient ID,Patient Age,Patient Gender,View Position",
    "chexpert": f"Path,Sex,Age,Frontal/Lateral,AP/PA,{','.join(chexpert.FINDINGS)}",
}


def line(layout, row, chance):
    """A row of the table, and where its file lies."""
    patient, visit = divmod(row + FILMS_A_PATIENT, FILMS_A_PATIENT)
    sex, age = "MF"[patient % 2], 20 + patient % 70
    if layout == "chexpert":
        file = f"train/patient{patient:05}/study1/view{visit}_frontal.jpg"
        marks = ",".join(chance.choices(["", "1.0", "0.0", "-1.0"], [7, 1, 1, 1], k=len(chexpert.FINDINGS)))
        return f"CheXpert-v1.0/{file},{sex},{age},Frontal,AP,{marks}", file
    name = f"{patient:08}_{visit:03}.png"
    file = f"images_{row // FILMS_A_FOLDER:03}/images/{name}"
    labels = "|".join(chance.sample(nih.CLASSES, chance.choice([0, 0, 1, 2]))) or "No Finding"
    if layout == "nih":
        return f"{name},{labels},{visit},{patient},{age},{sex},PA", file
    return f"{file},{labels},{patient},{sex},{age}", file


def make(table, layout, rows):
    chance, folder = random.Random(0), table.parent
    lines, files = zip(*(line(layout, row, chance) for row in range(rows)), strict=True)
    paths = [f"{folder}/{file}" for file in files]
    if not Path(paths[-1]).exists():  # the plain table shares NIH's files
        for below in {path.rpartition("/")[0] for path in paths}:
            Path(below).mkdir(parents=True, exist_ok=True)
        for row, path in enumerate(paths):  # links are quicker to make than files
            os.link(paths[row - 1], path) if row % FILMS_A_FOLDER else Path(path).touch()
        records = (f"{stamp(path)}\t{row:024}\t{row:024}\t\t1024\t1024\t1" for row, path in enumerate(paths))
        stores(Preprocessing())[0].put(zip(map(os.fsencode, paths), map(str.encode, records), strict=True))
    table.write_text("\n".join([HEADERS[layout], *lines]))


def measure(table):
    """Prints the CPU seconds of each step, and the megabytes that they added at their peak."""
    before = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1024
    marks = [time.process_time()]
    manifest = load_data(table)
    marks.append(time.process_time())
    films = decode(manifest, Preprocessing())
    marks.append(time.process_time())
    assign_splits(manifest, leak_groups(manifest.patients), validation=0.1, test=0.2, seed=0)
    marks.append(time.process_time())
    assert not films.manifest.skipped
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    print(*(marks[step + 1] - marks[step] for step in range(3)), (peak - before) / 1024)


def main(options, root):
    print("layout        rows   load s  cache s  split s     MB")
    for layout in options.layouts:
        costs = []
        for rows in options.rows:
            home = root / str(rows) / ("CheXpert-v1.0" if layout == "chexpert" else "films")
            os.environ["PLEURA_CACHE"] = str(home.with_name(f"cache-{home.name}"))
            table = home / TABLES[layout]
            make(table, layout, rows)
            output = subprocess.check_output([sys.executable, __file__, "--measure", table])
            table.unlink()  # or the plain table would pass for NIH's, beside which it lies
            *seconds, megabytes = map(float, output.split())
            costs.append((sum(seconds), megabytes))
            print(f"{layout:9}{rows:9,}", *(f"{each:8.2f}" for each in seconds), f"{megabytes:6.0f}")
        time_ratio, memory_ratio = (last / first for first, last in zip(costs[0], costs[-1], strict=True))
        growth = options.rows[-1] / options.rows[0]
        print(f"{growth:.0f}x the rows: {time_ratio:.1f}x the time, {memory_ratio:.1f}x the memory")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--rows", type=int, nargs="+", default=[40_000, 400_000])
    parser.add_argument("--layouts", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--folder", type=Path, help="Keep the files here, for further runs.")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        measure(options.measure)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(options, (options.folder or Path(scratch)).absolute())
