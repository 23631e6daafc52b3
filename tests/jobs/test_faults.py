"""Audit, preprocess and features when they are killed, interrupted or out of disk."""

import signal

import cv2
import numpy as np
import pytest
from datasets.faults import full_disk, killed

from pleura.jobs.audit import audit
from pleura.jobs.features import features
from pleura.jobs.preprocess import preprocess
from pleura.jobs.staging import staged

QUICK = {"remove_text": False, "denoise": 0, "size": 64}
JOBS = {
    "audit": (audit, {}, "out", {"audit.json", "report.html"}),
    "preprocess": (
        preprocess,
        {"settings": QUICK},
        "out",
        {"images", "sheets", "results.csv", "report.html"},
    ),
    "features": (features, {"settings": {"families": "firstorder"}}, "out/table.csv", {"table.csv"}),
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for number in range(4):
        cv2.imwrite(
            folder / f"{number}.png", np.random.default_rng(number).integers(256, size=(40, 40), dtype="u1")
        )
    (folder / "masks").mkdir()
    cv2.imwrite(folder / "masks/m.png", np.pad(np.full((20, 20), 255, np.uint8), 10))
    rows = "".join(f"{number}.png,{'ab'[number % 2]},masks/m.png\n" for number in range(4))
    (folder / "labels.csv").write_text(f"path,label,mask\n{rows}")
    audit(folder)  # fills the cache, so that the faults fall on the results
    return folder


def visible(folder):
    return {entry.name for entry in folder.iterdir() if not entry.name.startswith(".")}


def run(name, data, folder):
    job, options, out, _ = JOBS[name]
    job(data, out=folder / out, **options)


def dying(name, data, folder, event):
    """Run a job in a process that is killed just before it gives a file this name."""
    _, options, out, _ = JOBS[name]
    killed(
        f"""
import sys
from pleura.jobs.{name} import {name}
sys.addaudithook(lambda event, paths: event == "os.rename" and str(paths[1]).endswith({event!r}) and die())
{name}(sys.argv[1], out=sys.argv[2], **{options!r})""",
        data,
        folder / out,
    )


def assert_nothing_is_left_and_a_second_try_works(name, data, folder):
    assert not visible(folder / "out")
    run(name, data, folder)
    assert visible(folder / "out") == JOBS[name][-1]


@pytest.mark.parametrize(
    ("name", "event"), [("audit", "report.html"), ("preprocess", "2.png"), ("features", "table.csv")]
)
def test_kill_9(name, event, data, tmp_path):
    dying(name, data, tmp_path, event)
    assert_nothing_is_left_and_a_second_try_works(name, data, tmp_path)


def test_results_that_were_whole_at_the_kill_are_kept(data, tmp_path):
    dying("audit", data, tmp_path, "out/report.html")
    assert visible(tmp_path / "out") == {"audit.json"}
    with pytest.raises(FileExistsError):
        run("audit", data, tmp_path)
    assert {entry.name for entry in (tmp_path / "out").iterdir()} == {"audit.json", "report.html"}


@pytest.mark.parametrize(("name", "room"), [("audit", 3000), ("preprocess", 9000), ("features", 500)])
def test_a_full_disk(name, room, data, tmp_path):
    with full_disk(room), pytest.raises(OSError, match="too large"):
        run(name, data, tmp_path)
    assert not list((tmp_path / "out").iterdir())
    assert_nothing_is_left_and_a_second_try_works(name, data, tmp_path)


@pytest.mark.parametrize(
    ("name", "step"),
    [("audit", "audit.write_page"), ("preprocess", "sheets.write_page"), ("features", "tables._inert")],
)
def test_ctrl_c(name, step, data, tmp_path, monkeypatch):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    monkeypatch.setattr(f"pleura.reports.{step}", lambda *_, **__: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        run(name, data, tmp_path)
    monkeypatch.undo()
    signal.signal(signal.SIGINT, before)
    assert not list((tmp_path / "out").iterdir())
    assert_nothing_is_left_and_a_second_try_works(name, data, tmp_path)


def test_a_second_job_leaves_a_running_one_alone(data, tmp_path):
    with staged(tmp_path / "out") as stage:
        (stage / "report.html").write_text("first")
        with pytest.raises(FileExistsError, match="Another job"):
            run("audit", data, tmp_path)
    assert (tmp_path / "out/report.html").read_text() == "first"
