"""Figures with intervals for a table as large as ChestX-ray14's test split, and ten times that. Linux only.

python benchmarks/evaluate.py

The peer is the usual loop: resample the patients, then call scikit-learn for each class. It gives only AUROC
and average precision, and is timed on a few resamples and scaled to 1,000.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score
from timing import timed

from pleura.datasets.loading.layouts.nih import CLASSES
from pleura.evaluation.bootstrap import RESAMPLES
from pleura.evaluation.comparison import summarise
from pleura.evaluation.metrics import Scores

ROWS, PATIENTS = 25_596, 2_797
SHARES = np.array([128, 42, 71, 36, 182, 43, 17, 3, 239, 68, 63, 45, 22, 104]) / 1000
PEER_RESAMPLES = 8


def made(times):
    random = np.random.default_rng(0)
    labels = (random.random((times * ROWS, len(CLASSES))) < SHARES).astype(np.float32)
    probabilities = 1 / (1 + np.exp(2 - labels - random.normal(size=labels.shape)))
    scores = Scores(list(CLASSES), [True] * len(CLASSES), labels, probabilities, probabilities > 0.5)
    return scores, random.integers(times * PATIENTS, size=len(labels))


def usual_loop(scores, patients):
    random = np.random.default_rng(0)
    rows_of = [np.flatnonzero(patients == patient) for patient in np.unique(patients)]
    start = time.process_time()
    for _ in range(PEER_RESAMPLES):
        rows = np.concatenate([rows_of[drawn] for drawn in random.integers(len(rows_of), size=len(rows_of))])
        for labels, probabilities in zip(scores.labels[rows].T, scores.probabilities[rows].T, strict=True):
            roc_auc_score(labels, probabilities)
            average_precision_score(labels, probabilities)
    return (time.process_time() - start) * RESAMPLES / PEER_RESAMPLES


def write_tables(folder, scores, patients):
    """The images are empty files: with patient ids, none is opened."""
    with (folder / "labels.csv").open("w") as labels, (folder / "scores.csv").open("w") as given:
        print("path,patient,sex,age,view,source", *CLASSES, sep=",", file=labels)
        print("path", *CLASSES, sep=",", file=given)
        for row, patient in enumerate(patients.tolist()):
            (folder / f"{row}.png").touch()
            about = (
                patient,
                "MF"[patient % 2],
                f"{patient % 95:03}Y",
                ("AP", "PA")[row % 2],
                "abc"[patient % 3],
            )
            print(f"{row}.png", *about, *scores.labels[row].astype(int).tolist(), sep=",", file=labels)
            print(
                f"/elsewhere/{row}.png" + ",%.6f" * len(CLASSES) % (*scores.probabilities[row],), file=given
            )


if __name__ == "__main__":
    scores, patients = made(1)
    summarise(scores.take(np.arange(100)), patients[:100], {})  # loads the kernels
    start = time.process_time()
    summarise(scores, patients, {})
    ours, peer = time.process_time() - start, usual_loop(scores, patients)
    print(f"{ROWS:,} rows, CPU: ten figures {ours:.2f} s, the usual loop {peer:.0f} s: {peer / ours:.0f}x")

    costs = []
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_tables(folder, *made(times))
            costs.append(
                cost := timed("-m", "pleura", "evaluate", folder / "scores.csv", folder / "labels.csv")
            )
        print(
            f"pleura evaluate, {times * ROWS:,} rows and 12 subgroups: {cost.seconds:.1f} s, "
            f"CPU {cost.cpu_seconds:.1f} s, {cost.megabytes:.0f} MB"
        )
    _, cpu, memory = np.divide(costs[1], costs[0])
    print(f"Ten times the rows: {cpu:.1f}x the CPU time, {memory:.1f}x the memory")
