"""`predict --out` after a kill, Ctrl-C or a full disk, and in shards."""

import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pydicom
import pytest
from imaging.made_files import FILM_12, save_dicom
from jobs.small_jobs import MODEL, contents, started, write_films
from reports.made_results import TRIANGLE, ball_scan, film_result, nodule_result, sliced_result

import pleura
from pleura.imaging.image import Series
from pleura.inference.loading import ready
from pleura.inference.results import SimilarCase
from pleura.jobs import shards
from pleura.jobs.journal import JOURNAL, Entry, Journal, stamp
from pleura.jobs.predict import Job
from pleura.jobs.shards import WORK, Shard
from pleura.reports import predictions
from pleura.reports.urgency import urgency

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it sends POSIX signals")
NAMES = [f"{number}.png" for number in range(7)]


@pytest.fixture(scope="module")
def model():
    return pleura.load(MODEL)


@pytest.fixture(autouse=True)
def examined(tmp_path, monkeypatch):
    """The names of the inputs that this process has scored. The films are in `in`."""
    monkeypatch.chdir(tmp_path)
    write_films(tmp_path / "in", len(NAMES))
    names, original = [], pleura.Model.examine

    def examine(model, source, *options):
        names.append(source.name if isinstance(source, Path) else "array")
        return original(model, source, *options)

    monkeypatch.setattr(pleura.Model, "examine", examine)
    return names


@pytest.fixture
def predict(cli):
    """Its exit status and output."""
    return lambda *options: cli("predict", "in", "--model", MODEL, *options)[:2]


@pytest.fixture
def start():
    processes = []

    def begin(*options, **variables):
        processes.append(started(*options, environment=os.environ | variables))
        return processes[-1]

    yield begin
    for process in processes:
        with process:
            process.kill()


def left_unfinished(model, sources=None, **options):
    sources = sources or [Path("in", name) for name in NAMES]
    with Job(model, sources, Path("out"), **options).run(Shard()) as results:
        return [next(results) for _ in sources]


def assert_as_unbroken(model, **options):
    results = pleura.report(model, "in", out="out", **options)
    unbroken = pleura.report(model, "in", out="unbroken", **options)
    assert contents("out") == contents("unbroken")
    assert [result.to_dict() for result in results] == [result.to_dict() for result in unbroken]


@pytest.mark.parametrize("ending", [signal.SIGINT, getattr(signal, "SIGKILL", None)])
def test_a_stopped_run_goes_on_to_the_same_end(ending, start, predict, examined):
    Path("in/3b.png").write_text("no image")
    options = ("--format", "csv", "--boxes", "all")
    process = start("--out", "out", *options, STUCK_AT="5.png")
    next(line for line in process.stdout if "4.png" in line)
    assert predict("--out", "out", *options) == (2, "")  # it has one writer
    process.send_signal(ending)
    messages = process.communicate(timeout=120)[1]
    if ending == signal.SIGINT:
        assert process.returncode == 130
        assert messages.endswith("Stopped. Run the same command again to go on; what is done is kept.\n")
        assert "Traceback" not in messages
    assert all(name.startswith("overlays/") for name in contents("out", hidden=False))

    resumed = predict("--out", "out", *options)
    assert set(examined) - {"6.png"} == {"3b.png", "5.png"}
    assert resumed == predict("--out", "unbroken", *options)
    assert resumed[0] == 1
    assert contents("out") == contents("unbroken")


def test_a_kill_before_any_change_to_the_folder_loses_nothing():
    here = Path(__file__).parent
    command = [sys.executable, "-P", here / "killed_everywhere.py"]
    assert int(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(here.parent)})) > 25


@pytest.mark.parametrize(("room", "kept"), [(2000, False), (40_000, True)])
def test_a_disk_that_fills_up_leaves_no_half_file(room, kept, start, predict, examined):
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    process = start("--out", "out", FIRST=limit)
    assert "Make room. Run the same command again" in process.communicate(timeout=120)[1]
    assert process.returncode == 2
    visible = contents("out", hidden=False)
    resumed = predict("--out", "out")
    assert (len(examined) < len(NAMES)) == kept
    assert resumed == predict("--out", "unbroken")
    assert visible.items() < contents("out").items() == contents("unbroken").items()


def test_a_changed_file_is_scored_again_though_it_kept_its_size_and_time(model, examined):
    film, pixels = Path("in/0.bmp"), [cv2.imread(f"in/{name}", 0) for name in NAMES[:2]]
    cv2.imwrite(film, pixels[0])
    before = film.stat()
    left_unfinished(model, sorted(Path("in").iterdir()))
    cv2.imwrite(film, pixels[1])
    os.utime(film, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert film.stat().st_size == before.st_size
    examined.clear()
    assert_as_unbroken(model)
    assert examined[: -len(NAMES) - 1] == ["0.bmp"]


@pytest.mark.parametrize("change", ["model", "boxes", "force"])
def test_another_model_or_option_is_never_served_from_earlier_work(change, model, examined):
    left_unfinished(model, boxes="all", force=change == "force")
    if change == "model":
        model = ready(replace(model.file, calibration=replace(model.file.calibration, offsets=[0.0] * 3)))
    examined.clear()
    assert_as_unbroken(model, boxes="positive" if change == "boxes" else "all")
    assert all(examined.count(name) == 2 for name in NAMES[1:])


@pytest.mark.parametrize("added", [True, False])
def test_inputs_that_move_up_or_down_keep_their_own_pictures(added, model):
    for number, name in enumerate(NAMES):  # of one name, so that each takes the file names of another
        Path(f"in/{number + 1}").mkdir()
        Path("in", name).rename(f"in/{number + 1}/film.png")
    left_unfinished(model, sorted(Path("in").glob("*/*")), boxes="all")
    Path("in/1/film.png").rename("in/0.png") if added else Path("in/1/film.png").unlink()
    if added:
        Path("in/00.png").write_bytes(Path("in/0.png").read_bytes())
    assert_as_unbroken(model, boxes="all")


def test_a_new_first_input_is_the_only_one_to_be_scored(model, examined):
    left_unfinished(model, [Path("in", name) for name in NAMES[1:]], boxes="all")
    examined.clear()
    assert_as_unbroken(model, boxes="all")
    assert examined[: -len(NAMES)] == ["0.png"]


def test_what_a_power_cut_damaged_is_done_again(model, examined):
    left_unfinished(model, boxes="all")
    overlay = next(Path("out/overlays").glob("00002-*"))
    overlay.write_bytes(bytes(overlay.stat().st_size))
    [journal] = Path("out", WORK).glob(f"*/{JOURNAL}")
    journal.write_bytes(journal.read_bytes().replace(b'"in/4.png","ok"', b'"in/9.png","ok"'))
    examined.clear()
    assert_as_unbroken(model, boxes="all")
    assert sorted(examined[: -len(NAMES)]) == ["1.png", "4.png"]


def test_an_input_that_becomes_the_most_urgent_gets_its_pictures(model, monkeypatch):
    monkeypatch.setattr(predictions, "PICTURED", 1)
    monkeypatch.setattr("pleura.jobs.predict.thread_map", lambda work, items, _: (work(one) for one in items))
    most_urgent = max(model.predict("in"), key=urgency)
    Path("in/0.png").write_bytes(Path(most_urgent.path).read_bytes())
    left_unfinished(model)
    [journal] = Path("out", WORK).glob(f"*/{JOURNAL}")
    assert journal.read_text().count("Pictures") == 1
    Path("in/0.png").write_text("no image")
    assert_as_unbroken(model)


def test_arrays_are_known_by_their_values(model, examined):
    arrays = [cv2.imread(f"in/{name}", 0) for name in NAMES[:3]]
    left_unfinished(model, arrays)
    arrays[1][0, 0] += 1
    assert len(pleura.report(model, arrays, out="out")) == 3
    assert len(examined) == 4


def test_a_change_to_any_file_of_a_scan_counts():
    lines = "ObjectType = Image", "NDims = 3", "DimSize = 2 2 2", "ElementType = MET_UCHAR"
    Path("a.mhd").write_text("\n".join([*lines, "ElementDataFile = voxels.raw"]))
    Path("voxels.raw").write_bytes(bytes(8))
    scans = ["a.mhd", Series(Path(), (Path("in/0.png"), Path("voxels.raw")))]
    before = [*map(stamp, scans)]
    Path("voxels.raw").write_bytes(bytes(9))
    assert all(old and old != stamp(scan) for old, scan in zip(before, scans, strict=True))


def test_the_journal_gives_back_every_shape_of_result_unrounded(tmp_path):
    (desk := tmp_path / "work/desk").mkdir(parents=True)
    film = film_result("é\udcff\n", outlines=[TRIANGLE], similar=[SimilarCase("a", 1 / 3)], note="Mind.")
    for result in (film, nodule_result(outlines=[TRIANGLE._replace(slice=8)]), sliced_result()):
        drawn = predictions.draw(tmp_path, 1, result, ball_scan())
        Journal(tmp_path, desk).add("key", Entry(drawn, "", {}, None))
        back = Journal(tmp_path, desk).find("key").drawn
        assert replace(back, result=result) == drawn
        assert (back.result.to_dict(), repr(back.result)) == (result.to_dict(), repr(result))
        assert np.array_equal(back.result.findings[0].heatmap.pixels(), result.findings[0].heatmap.pixels())


def test_dicom_objects_are_kept_and_those_left_out_are_still_named(model, examined):
    for name in "ab":
        save_dicom(Path(f"in/{name}.dcm"), FILM_12, StudyInstanceUID="1.2", SeriesInstanceUID="1.3")
    sources = [Path("in", name) for name in ("0.png", "a.dcm", "b.dcm")]
    left_unfinished(model, sources, dicom=True, force=True)
    before = contents("out/dicom")
    next(Path("out/dicom").glob("*-b-00-*")).unlink()
    examined.clear()
    with pytest.warns(UserWarning, match="No DICOM objects for in/0.png"):
        pleura.report(model, sources, out="out", dicom=True, force=True)
    after = contents("out/dicom")
    assert examined == ["b.dcm"]
    assert after.keys() == {*before, "left-out.txt"}
    assert all(after[name] == before[name] for name in before if "-a-" in name)
    assert {pydicom.dcmread(path).StudyInstanceUID for path in Path("out/dicom").glob("*.dcm")} == {"1.2"}


@pytest.mark.parametrize("names", [("RANK", "WORLD_SIZE"), ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")])
def test_two_launched_processes_score_each_file_once_and_one_writes(names, start, predict):
    patient = "import pleura.jobs.shards; pleura.jobs.shards.GRACE_SECONDS = 600"
    options = ("--out", "out", "--format", "jsonl")
    processes = [
        start(*options, **dict(zip(names, (rank, "2"), strict=True)), FIRST=patient) for rank in "01"
    ]
    outputs = sorted(process.communicate(timeout=300)[0] for process in processes)
    assert [process.returncode for process in processes] == [0, 0]
    assert sorted(Path("examined").read_text().split()) == NAMES
    assert outputs == ["", predict("--out", "unbroken", "--format", "jsonl")[1]]
    assert contents("out") == contents("unbroken")


def test_shards_can_run_one_after_another_and_the_last_gives_the_status(predict, examined):
    cv2.imwrite("in/3.png", np.zeros((50, 50), np.uint8))
    assert predict("--out", "out", "--shard", "3/3") == predict("--out", "out", "--shard", "1/3") == (0, "")
    assert not Path("out/report.html").exists()
    merged = predict("--out", "out", "--shard", "2/3")
    assert sorted(examined) == NAMES
    assert (merged, merged[0]) == (predict("--out", "unbroken"), 1)
    assert contents("out") == contents("unbroken")
    assert predict("--out", "out", "--shard", "2/3") == (2, "")


def test_a_running_shard_admits_only_the_other_shards_of_its_job(start, predict):
    process = start("--out", "out", "--shard", "1/2", STUCK_AT="2.png")
    while not Path("examined").exists():
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.05)
    for options in ([], ["--shard", "1/2"], ["--shard", "2/3"], ["--shard", "2/2", "--force"]):
        assert predict("--out", "out", *options)[0] == 2
    assert predict("--out", "out", "--shard", "2/2") == (0, "")
    process.kill()
    process.wait()
    assert predict("--out", "out", "--shard", "1/2") == predict("--out", "unbroken")


def test_a_stray_variable_of_a_launcher_drops_no_file(predict, monkeypatch):
    unbroken = predict("--out", "unbroken")
    monkeypatch.setattr(shards, "GRACE_SECONDS", 0.3)
    monkeypatch.setenv("SLURM_PROCID", "1")
    monkeypatch.setenv("SLURM_NTASKS", "4")
    assert predict() == predict("--out", "out") == unbroken
    assert contents("out") == contents("unbroken")


def test_without_a_folder_a_shard_prints_its_share(predict):
    whole = predict("--format", "jsonl")[1].splitlines()
    assert predict("--format", "jsonl", "--shard", "2/3")[1].splitlines() == whole[1::3]
    assert {predict("--shard", wrong)[0] for wrong in ("0/2", "3/2", "1", "a/b", "")} == {2}
