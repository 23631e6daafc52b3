import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import pleura
from pleura.engine import MIXED, Engine, reduced_precisions
from pleura.imaging.image import Series

FIRST_CALLS_TOGETHER = """
import sys, threading, numpy as np
from pleura.engine import Engine
from pleura.inference.model_file import ModelFile

engine, start, shapes = Engine(ModelFile.open("chest-xray").guard), threading.Barrier(8), []
sys.setswitchinterval(1)  # a thread that gives up the interpreter lock waits long to get it back

def call():
    images = np.zeros((8, 1, 48, 48), np.uint8)
    start.wait()
    shapes.append(engine(images)[0].shape)

threads = [threading.Thread(target=call) for _ in range(8)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
assert shapes == [(8, 9)] * 8
"""


def test_threads_that_make_the_first_calls_together_do_not_deadlock():
    for _ in range(12):  # it is a race, lost about one time in four
        assert subprocess.run([sys.executable, "-c", FIRST_CALLS_TOGETHER], timeout=60).returncode == 0


def residual_block(kernel):
    """x + (x - 100) @ kernel: a small change to a large value, which bfloat16 cannot hold."""
    nodes = [
        helper.make_node("Sub", ["x", "level"], ["centred"]),
        helper.make_node("MatMul", ["centred", "identity"], ["same"]),
        helper.make_node("MatMul", ["same", "kernel"], ["change"]),
        helper.make_node("Add", ["x", "change"], ["sum"]),
    ]
    x, total = (helper.make_tensor_value_info(name, TensorProto.FLOAT, (16, 128)) for name in ("x", "sum"))
    constants = [numpy_helper.from_array(np.float32(100), "level"), numpy_helper.from_array(kernel, "kernel")]
    constants.append(numpy_helper.from_array(np.eye(128, dtype=np.float32), "identity"))
    graph = helper.make_graph(nodes, "block", [x], [total], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]).SerializeToString()


@pytest.mark.skipif(MIXED not in reduced_precisions(), reason="needs a CPU with bfloat16")
def test_mixed_precision_rounds_the_products_but_not_what_they_are_added_to():
    random = np.random.default_rng(0)
    # Eighths pass the first product unrounded, so any error is the second's.
    x, kernel = 100 + random.integers(-16, 16, (16, 128)) / 8, random.normal(0, 0.1, (128, 128))
    graph, exact = residual_block(kernel.astype(np.float32)), x + (x - 100) @ kernel
    full, mixed = (
        np.abs(Engine(graph, name)(x.astype(np.float32))[0] - exact).max() for name in ("f32", MIXED)
    )
    assert full < 1e-4
    assert 1e-3 < mixed < 0.03  # bfloat16's step at 100 is 0.5


@pytest.mark.parametrize("graph", [b"", b"text", b'<?xml version="1.0"?><net name="n" version="11"></net>'])
def test_only_onnx_is_run(graph):
    with pytest.raises(pleura.PleuraError, match="cannot be run"):
        Engine(graph)(np.zeros(1))


def test_an_x_ray_model_refuses_a_series_without_reading_it():
    model, absent = pleura.load("chest-xray"), Series(Path("scan"), (Path("1.dcm"), Path("2.dcm")))
    [result] = model.predict(absent)
    assert (result.status, result.path) == ("refused", "scan")
    assert "the model takes an X-ray" in result.reason
    assert model.examine(absent, "positive", False, to_show=True)[0].status == "error"
