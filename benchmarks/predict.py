"""Prediction beside torchxrayvision, each as a whole process, and what reduced precision costs.

python benchmarks/predict.py speed FOLDER_OF_1024_PX_PNGS [--model MODEL]
python benchmarks/predict.py precision DATA [--model MODEL]
"""

import argparse
import shutil
import tempfile
from itertools import cycle
from pathlib import Path
from statistics import median

from timing import timed

PEER = Path(__file__).with_name("peer_predict.py")


def speed(films: Path, count: int, model: str, scratch: Path) -> None:
    predict = ("-m", "pleura", "predict", "--format", "jsonl", "--model", model)
    originals = [shutil.copy(file, scratch) for file in sorted(films.glob("*.png"))]

    def folder(size: int) -> Path:
        (scratch / str(size)).mkdir()
        for number, file in zip(range(size), cycle(originals)):
            (scratch / str(size) / f"{number}.png").hardlink_to(file)
        return scratch / str(size)

    one, usual, large = folder(1), folder(count), folder(3 * count)
    pairs = [(timed(*predict, one).seconds, timed(PEER, one, 1).seconds) for _ in range(3)]
    ours, theirs = map(median, zip(*pairs, strict=True))
    print(
        f"First answer, median of 3: {ours:.2f} s against {theirs:.2f} s ({ours / theirs:.2f} of its time)\n"
    )

    print("| run | files | files a second | ratio | peak memory, MB |\n|---|---|---|---|---|")
    peers = {batch: timed(PEER, usual, batch) for batch in (1, 4)}
    best = count / min(cost.seconds for cost in peers.values())

    def row(name: str, files: int, cost) -> None:
        rate = files / cost.seconds
        print(f"| {name} | {files:,} | {rate:.1f} | {rate / best:.1f} | {cost.megabytes:,.0f} |", flush=True)

    for batch, cost in peers.items():
        row(f"torchxrayvision, batch {batch}", count, cost)
    row("`pleura predict`", count, timed(*predict, usual))
    row("`pleura predict`", 3 * count, timed(*predict, large))
    row("with `--full-precision`", count, timed(*predict, usual, "--full-precision"))
    row("with `--out`", count, timed(*predict, usual, "--out", scratch / "report"))


def precision(data: Path, model: str) -> None:
    import pleura

    fast, full = (pleura.evaluate(pleura.load(model, full_precision=on), data) for on in (False, True))
    gap = abs(fast.scores.probabilities - full.scores.probabilities).max()
    aurocs = [one.metrics["mean"]["auroc"]["value"] for one in (fast, full)]
    print(f"{fast.metrics['precision']} against f32 on {fast.metrics['images']:,} images")
    print(f"Largest gap in probability: {gap:.4f}; gap in mean AUROC: {abs(aurocs[0] - aurocs[1]):.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["speed", "precision"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--files", type=int, default=500)
    parser.add_argument("--model", default="chest-xray", help="A name, a model file or a run folder.")
    options = parser.parse_args()
    if options.measure == "speed":
        with tempfile.TemporaryDirectory() as scratch:
            speed(options.data, options.files, options.model, Path(scratch))
    else:
        precision(options.data, options.model)
