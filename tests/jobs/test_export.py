import json
import re
import runpy
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import onnx
import phantoms
import pytest

import pleura
from pleura import PleuraError
from pleura.inference.loading import ready
from pleura.inference.model_file import ModelFile

onnxruntime = pytest.importorskip("onnxruntime")
ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests" / "inference"


@pytest.fixture
def documented(tmp_path, monkeypatch, capsys):
    """Runs the script in the docs."""
    [script] = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "exchange.md").read_text(), re.DOTALL)
    (tmp_path / "script.py").write_text(script)

    def run(graph, film):
        monkeypatch.setattr(sys, "argv", ["script.py", str(graph), str(film)])
        runpy.run_path(str(tmp_path / "script.py"))
        return json.loads(capsys.readouterr().out)

    return run


def probabilities(model, film):
    [result] = model.predict(film, force=True)
    return {finding.name: finding.probability for finding in result.findings}


def test_the_script_in_the_docs_reproduces_the_bundled_model(documented, sample, tmp_path, cli):
    status, words, _ = cli("export", "chest-xray", "--out", graph := tmp_path / "new" / "chest.onnx")
    cv2.imwrite(str(film := tmp_path / "film.png"), np.uint8(pleura.read(sample("RG1_UNCR.dcm")).pixels >> 8))
    model = pleura.load("chest-xray", full_precision=True)
    assert documented(graph, film) == pytest.approx(probabilities(model, film), abs=1e-4)

    plain = onnx.load(graph)
    onnx.checker.check_model(plain, full_check=True)
    assert {tensor.data_type for tensor in plain.graph.initializer} == {
        onnx.TensorProto.FLOAT,
        onnx.TensorProto.INT64,
    }
    about = {entry.key: json.loads(entry.value) for entry in plain.metadata_props}
    assert (about["thresholds"], about["reliable"]) == (
        model.file.calibration.thresholds,
        model.file.calibration.reliable,
    )
    assert (status, words) == (0, plain.doc_string + "\n")
    assert "Stretch the values" in words
    assert cli("export", "chest-xray", "--out", graph)[0] == 2


@pytest.mark.parametrize("size", [(160, 128), (333, 901), (40, 31)])
def test_the_script_reproduces_a_margin_and_a_softmax_at_any_size(documented, tmp_path, size):
    file = ModelFile.open(STORED / "format-1.pleura")
    model = ready(
        replace(
            file,
            preprocessing=replace(file.preprocessing, margin=5),
            calibration=replace(file.calibration, exclusive=True),
        ),
        full_precision=True,
    )
    film = cv2.resize(phantoms.chest(np.random.default_rng(1), ["Spot"])[0], size) // 2
    cv2.imwrite(str(path := tmp_path / "film.png"), film)
    assert "largest ratio" in pleura.export(model, out=tmp_path / "m.onnx")
    assert documented(tmp_path / "m.onnx", path) == pytest.approx(probabilities(model, path), abs=1e-4)


def test_a_graph_model_is_one_graph_unless_it_removes_text(tmp_path):
    file = ModelFile.open(STORED / "format-2-graph.pleura")
    with pytest.raises(PleuraError, match="paints over text"):
        pleura.export(file.path, out=tmp_path / "m.onnx")
    chain = replace(file.preprocessing, remove_text=False)
    model = ready(replace(file, preprocessing=chain), full_precision=True)
    assert "denoise(image, 0.01)" in pleura.export(model, out=tmp_path / "m.onnx")

    film = phantoms.chest(np.random.default_rng(1), ["Hole"])[0]
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    ours, _, maps = session.run(
        None, {"images": np.float32(chain.enhance(chain(pleura.read(film))))[None, None]}
    )
    [result] = model.predict(film, force=True)
    assert ours[0] == pytest.approx([finding.probability for finding in result.findings], abs=1e-4)
    assert maps[0, 0] == pytest.approx(result.findings[0].heatmap.values, abs=1e-3)


@pytest.mark.parametrize("model", ["ct-nodule", STORED / "format-2-lesion.pleura"])
def test_what_cannot_be_one_graph_is_refused(model, tmp_path):
    with pytest.raises(PleuraError, match="cannot be one ONNX graph"):
        pleura.export(model, out=tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())
