"""Runs that are killed, interrupted or starved go on to the result of an unbroken one."""

import json
import shutil
import signal
from dataclasses import replace
from functools import partial
from types import SimpleNamespace as Stand

import numpy as np
import phantoms
import processes
import pytest
import torch

import pleura
from pleura import PleuraError
from pleura.datasets.loading import load_data
from pleura.evaluation.scoring import measure
from pleura.inference.decisions import Calibration
from pleura.inference.model_file import ModelFile
from pleura.recipes import find_recipe
from pleura.storage import locked
from pleura.training import graph, job, loop, neural
from pleura.training.fitting import Fitted, Task, fit


class StopError(Exception):
    pass


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return phantoms.write_class_folders(tmp_path_factory.mktemp("faults") / "data", each=30)


@pytest.fixture(scope="module")
def unbroken(data):
    out = data.parent / "run"
    status, messages = processes.Training(data.parent / "log", data, out).wait()
    assert status == 0, messages
    return out


@pytest.fixture
def interrupt(monkeypatch):
    """Interrupts at the end of the so-manieth epoch from now. Runs stop before export, with their weights."""
    left = [0]

    def say(message):
        left[0] -= message.startswith("Epoch")
        if message.startswith("Epoch") and not left[0]:
            raise KeyboardInterrupt

    def ship(network, *_):
        raise StopError(network.state_dict())

    monkeypatch.setattr(loop, "say", say)
    monkeypatch.setattr(neural, "ship", ship)
    monkeypatch.setattr(graph, "ship", ship)
    return partial(left.__setitem__, 0)


def weights(data, out, **options):
    with pytest.raises(StopError) as stopped:
        pleura.train(data, out=out, resume=True, **options)
    return stopped.value.args[0]


def test_after_every_kind_of_stop_a_run_ends_as_an_unbroken_one(data, unbroken, tmp_path):
    out = tmp_path / "run"

    def attempt(*tweaks):
        return processes.Training(tmp_path / "log", data, out, "--resume", tweaks=tweaks).wait()

    assert attempt((processes.signal_in_epoch, 1, signal.SIGKILL))[0] == -signal.SIGKILL
    assert attempt((processes.kill_before_naming, "stage-1.safetensors", 2))[0] == -signal.SIGKILL
    status, messages = attempt((processes.fill_disk_in_epoch, 2))
    assert status == 2
    assert all(text in messages for text in ("after epoch 1 of 3", "File too large", "add --resume"))
    assert [path.name for path in (out / ".pleura-unfinished").iterdir()] == ["stage-1.safetensors"]
    status, messages = attempt((processes.signal_in_epoch, 3, signal.SIGINT))
    assert (status, "add --resume" in messages, "Traceback" in messages) == (130, True, False)
    status, messages = attempt((processes.kill_before_naming, "run/model.pleura"))
    assert (status, "after epoch 2 of 3" in messages) == (-signal.SIGKILL, True)
    with pytest.raises(PleuraError, match="is unfinished"):
        pleura.load(out)
    status, messages = attempt()
    assert (status, "Epoch" in messages) == (0, False)

    assert {path.name for path in out.iterdir()} == {path.name for path in unbroken.iterdir()}
    assert not list(out.glob(".*"))
    resumed, whole = ModelFile.open(out), ModelFile.open(unbroken)
    for epoch in (*resumed.card["history"], *whole.card["history"]):
        del epoch["seconds"]
    assert resumed.card | {"created": ""} == whole.card | {"created": ""}
    assert replace(resumed, card={}) == replace(whole, card={})
    for name in ("predictions.csv", "split.csv", "metrics.json"):
        assert (out / name).read_bytes() == (unbroken / name).read_bytes()


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("deepchestgnn", {"size": 64, "remove_text": False, "graph_epochs": 2, "balance": 30}),
        ("deepchest-gru", phantoms.tiny_trunk(size=32, freeze=True, batch_size=16)),
        ("znet", processes.settings(optimizer="nadam", augmentation="shift", margin=4)),
    ],
)
def test_each_stage_resumes_bit_for_bit(data, tmp_path, interrupt, recipe, settings):
    options = {"recipe": recipe, "settings": settings | {"epochs": 2, "device": "cpu"}}
    expected = weights(data, tmp_path / "whole", **options)
    for epochs in (1, 2) if recipe == "deepchestgnn" else (1,):
        interrupt(epochs)
        with pytest.raises(KeyboardInterrupt):
            pleura.train(data, out=tmp_path / "run", resume=True, **options)
    torch.testing.assert_close(weights(data, tmp_path / "run", **options), expected, rtol=0, atol=0)


def test_the_first_plan_is_kept_and_any_other_change_refused(data, tmp_path, interrupt, monkeypatch):
    data, out, stopwatch = shutil.copytree(data, tmp_path / "data"), tmp_path / "run", iter([2, 1])
    monkeypatch.setattr(job, "planned", lambda plan, *_: plan.model_copy(update={"steps": next(stopwatch)}))
    train = partial(pleura.train, data, out=out, recipe="znet", settings=processes.settings())
    interrupt(1)
    with pytest.raises(KeyboardInterrupt):
        train()
    with pytest.raises(FileExistsError, match="unfinished run; add --resume"):
        train()
    with locked(out), pytest.raises(FileExistsError, match="Another job"):
        train(resume=True)
    with pytest.raises(PleuraError, match="epochs was 3 and is now 4"):
        train(resume=True, settings=processes.settings(epochs=4))
    (data / "Spot" / "0.png").rename(data / "Hole" / "moved.png")
    with pytest.raises(PleuraError, match=r"other data.*labels"):
        train(resume=True)
    (data / "Hole" / "moved.png").rename(data / "Spot" / "0.png")
    with pytest.raises(StopError):
        train(resume=True)
    assert next(stopwatch) == 1
    checkpoint = out / ".pleura-unfinished" / "stage-1.safetensors"
    checkpoint.write_bytes(checkpoint.read_bytes()[:-9])
    with pytest.raises(PleuraError, match=r"stage-1\.safetensors is damaged"):
        train(resume=True)


def test_a_finished_run_is_recorded_and_left_alone(data, unbroken):
    before = {path: path.stat().st_mtime_ns for path in unbroken.rglob("*")}
    run = pleura.train(data, out=unbroken, recipe="znet", settings=processes.settings(), resume=True)
    assert {path: path.stat().st_mtime_ns for path in unbroken.rglob("*")} == before
    record, card = json.loads((unbroken / "run.json").read_text()), run.model.card
    assert record["planned"]["settings"] == card["settings"]
    assert (record["data"]["fingerprint"], record["versions"]) == (card["fingerprint"], card["versions"])
    assert (card["settings"]["seed"], card["validation"]["images"]) == (0, 18)
    plan = find_recipe("znet").configured(processes.settings())
    split, _ = job.Job(plan, None, load_data(data), None, None).split(plan)
    scored = measure(pleura.load(unbroken, full_precision=True), *split.task(None).validation, split="val")
    assert card["validation"]["mean"]["auroc"] == pytest.approx(scored.metrics["mean"]["auroc"])


def test_one_class_is_refused(data, tmp_path):
    shutil.copytree(data / "Spot", tmp_path / "data" / "Spot")
    with pytest.raises(PleuraError, match="at least two classes"):
        pleura.train(tmp_path / "data", out=tmp_path / "run", recipe="znet", settings=processes.settings())
    assert not list((tmp_path / "run").iterdir())


def test_a_class_that_training_lacks_is_never_assessed(monkeypatch):
    calibration = Calibration(False, [1] * 3, [0] * 3, [0.5] * 3, [True] * 3)
    monkeypatch.setattr(neural, "fit", lambda *_: Fitted(b"", calibration, [], {}))
    training = Stand(films=Stand(manifest=Stand(labels=np.array([[1, 0, 1], [0, 0, np.nan]]))))
    fitted = fit(Stand(seed=0, kind="network"), Task(training, None, None, None))
    assert fitted.calibration.reliable == [True, False, False]
