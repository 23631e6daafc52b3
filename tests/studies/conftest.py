"""Most tests fit a ridge regression in the network's place: it takes milliseconds, and it can memorise."""

import csv
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from pleura import PleuraError
from pleura.evaluation.calibration import calibrate
from pleura.training.fitting import Fitted

SIDE = 32


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    """Writes a table of blotchy pictures, two a patient. In the ill, a patch is lighter by `sign`."""

    def write(sign, *, images=160, ill=0.5, seed=0, names=("ill", "normal")):
        folder, random = tmp_path_factory.mktemp("pictures"), np.random.default_rng(seed)
        rows = [("path", "label", "patient")]
        for row in range(images):
            pixels = cv2.resize(random.normal(120, 30, (12, 12)), (64, 64), interpolation=cv2.INTER_CUBIC)
            pixels[16:40, 8:32] += sign * (row < ill * images)
            cv2.imwrite(folder / f"{row}.png", pixels.clip(0, 255).astype(np.uint8))
            rows.append((f"{row}.png", names[row >= ill * images], f"{seed}-{row // 2}"))
        with (folder / "labels.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
        return folder / "labels.csv"

    return write


@pytest.fixture(scope="session")
def table(pictures):
    return pictures(35)


@pytest.fixture
def ridge(monkeypatch):
    """`options` make a study of it, and `fits` lists what it was given. Its penalty is `weight_decay`."""
    fits = []

    def fit(recipe, task):
        fits.append(SimpleNamespace(recipe=recipe, task=task))
        if recipe.lr > 1:
            raise PleuraError("The loss is no longer a number")
        (films, _), (held_out, patients) = task.training, task.validation
        inputs, judged = (
            one.enhanced(range(len(one))).reshape(len(one), -1) / 255 for one in (films, held_out)
        )
        centre, labels = inputs.mean(axis=0), films.manifest.labels
        inputs, penalty = inputs - centre, recipe.weight_decay * np.eye(len(inputs))
        weights = inputs.T @ np.linalg.solve(inputs @ inputs.T + penalty, 4 * (labels - labels.mean(axis=0)))
        exclusive, truth = films.manifest.exclusive, held_out.manifest.labels
        calibration = calibrate(
            (judged - centre) @ weights, truth, patients, exclusive=exclusive, threshold="f1"
        )
        history = [{"seconds": seconds} for seconds in (9, 2, 3)]
        return Fitted(_graph(weights / 255, -centre @ weights), calibration, [], {"history": history})

    monkeypatch.setattr("pleura.training.fitting.fit", fit)
    settings = {"size": SIDE, "validation": 0.2, "test": 0.3, "weight_decay": 10}
    return SimpleNamespace(fits=fits, settings=settings, options={"recipe": "znet", "settings": settings})


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr("pleura.reports.study_plots.draw", lambda plot: b"<svg/>")


def _graph(weights, offsets):
    classes = len(offsets)
    constants = {"kernel": weights.T.reshape(classes, 1, SIDE, SIDE), "offsets": offsets}
    nodes = [
        helper.make_node("Cast", ["pixels"], ["greys"], to=TensorProto.FLOAT),
        helper.make_node("Conv", ["greys", "kernel", "offsets"], ["maps"]),
        helper.make_node("Flatten", ["maps"], ["logits"]),
    ]
    outputs = {"logits": [1, classes], "maps": [1, classes, 1, 1]}
    graph = helper.make_graph(
        nodes,
        "ridge",
        [helper.make_tensor_value_info("pixels", TensorProto.UINT8, [1, 1, SIDE, SIDE])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in outputs.items()],
        [numpy_helper.from_array(values.astype(np.float32), name) for name, values in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]).SerializeToString()
