"""The GPU's path, with ONNX Runtime's CPU provider in the place of CUDA's."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import pleura
from pleura.engine import gpu

pytestmark = pytest.mark.filterwarnings("ignore:Specified provider")
needs_runtime = pytest.mark.skipif(not find_spec("onnxruntime"), reason="needs onnxruntime")
without_gpu = pytest.mark.skipif(gpu._is_installed(), reason="onnxruntime-gpu is installed")
STORED = sorted(Path(__file__).with_name("inference").glob("format-*.pleura"))


@pytest.fixture
def ask(monkeypatch):
    def choose(device, *, installed=False, provider=gpu.PROVIDER):
        gpu._choose.cache_clear()
        monkeypatch.setenv("PLEURA_DEVICE", device)
        monkeypatch.setattr(gpu, "PROVIDER", provider)
        if installed:
            monkeypatch.setattr(gpu, "_is_installed", lambda: True)

    yield choose
    gpu._choose.cache_clear()


@needs_runtime
@pytest.mark.parametrize("name", ["chest-xray", *STORED], ids=lambda name: Path(name).stem)
def test_each_kind_of_model_answers_as_on_the_cpu(name, ask, sample, capsys):
    y, x = np.indices((71, 71))
    hu = (np.where(np.hypot(x - 35, y - 35) < 10.5, 20, -850) + (x * 7 + y * 13) % 40).astype(np.int16)
    image = sample("RG1_UNCR.dcm") if name == "chest-xray" else pleura.Image.from_hu(hu, (0.7, 0.7))
    ask("cpu", installed=True)
    [expected] = pleura.load(name, full_precision=True).predict(image, force=True, boxes="all")
    assert not capsys.readouterr().err

    ask("auto", installed=True, provider="CPUExecutionProvider")
    model = pleura.load(name)
    out, messages = capsys.readouterr()
    assert (model.device, model.precision, out) == ("cuda:0", "f32", "")
    assert "on the GPU cuda:0" in messages
    assert isinstance(model._engine._run, gpu.OnGpu)
    for result in model.predict([image] * 3, force=True, boxes="all"):
        assert [case.label for case in result.similar] == [case.label for case in expected.similar]
        for ours, theirs in zip(result.findings, expected.findings, strict=True):
            assert ours.probability == pytest.approx(theirs.probability, abs=1e-4)
            assert ours.heatmap.values == pytest.approx(theirs.heatmap.values, abs=2e-3)


@needs_runtime
@without_gpu
def test_a_gpu_that_cannot_be_used_is_an_error_if_asked_for_and_is_otherwise_told(ask, capsys):
    ask("cuda:1", installed=True)
    with pytest.raises(pleura.PleuraError, match="PLEURA_DEVICE=cuda:1, but that GPU cannot be used"):
        pleura.load(STORED[0])
    ask("", installed=True)
    assert pleura.load(STORED[0]).device == "cpu"
    assert "on the CPU, since no GPU can be used" in capsys.readouterr().err


@without_gpu
@pytest.mark.parametrize(
    ("device", "cause"), [("cuda", r"pip install .*\[gpu\]"), ("tpu", "auto, cpu, cuda")]
)
def test_a_device_that_is_missing_or_unknown_is_an_error(device, cause, ask):
    ask(device)
    with pytest.raises(pleura.PleuraError, match=cause):
        pleura.load(STORED[0])


@needs_runtime
@without_gpu
def test_the_runtime_is_loaded_only_for_a_gpu_and_then_with_its_telemetry_off():
    script = f"""
import os, sys, pleura
from pleura.engine import gpu
pleura.load({str(STORED[0])!r})
assert "onnxruntime" not in sys.modules

def before(event, details):
    if event == "import" and details[0].startswith("onnxruntime"):
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"

sys.addaudithook(before)
gpu._runtime()
"""
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "PLEURA_DEV"))}
    assert subprocess.run([sys.executable, "-c", script], env=plain, timeout=120).returncode == 0
