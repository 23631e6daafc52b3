import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import pleura
from pleura import PleuraError
from pleura.inference.model_file import ModelFile


def rewritten(source, target, name, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return target


def test_a_saved_model_opens_the_same(trained):
    assert ModelFile.open(trained.folder) == trained.model.file


def test_it_holds_no_path_and_no_patient_id(trained, planted):
    content = (trained.folder / "model.pleura").read_bytes()
    for private in (str(planted.parent), str(trained.folder), "patient-1", "site-packages", '.py"'):
        assert private.encode() not in content


def test_damaged_foreign_and_newer_files_get_a_clear_error(trained, tmp_path):
    whole, file = trained.folder / "model.pleura", tmp_path / "other.pleura"
    for content in (b"", b"text", whole.read_bytes()[:-500], whole.read_bytes().replace(b"Spot", b"Spit")):
        file.write_bytes(content)
        with pytest.raises(PleuraError, match="damaged, or is not a Pleura model"):
            ModelFile.open(file)
    with pytest.raises(PleuraError, match="checksum"):
        ModelFile.open(rewritten(whole, file, "network.onnx", lambda graph: graph[:-1]))
    graph = Path(__file__).with_name("format-2-graph.pleura")
    with pytest.raises(PleuraError, match="checksum"):
        ModelFile.open(rewritten(graph, file, "parts/cases.json", lambda part: part.upper()))
    with pytest.raises(PleuraError, match="needs a newer Pleura"):
        ModelFile.open(rewritten(whole, file, "format.json", lambda _: json.dumps({"version": 99})))
    with pytest.raises(PleuraError, match="There is no model file"):
        ModelFile.open(tmp_path / "absent.pleura")


def test_a_file_of_format_1_gives_the_answers_that_it_gave_when_it_was_made():
    model = pleura.load(Path(__file__).with_name("format-1.pleura"), full_precision=True)
    ramp = np.add.outer(np.arange(60), np.arange(80) * 3).astype(np.uint8)
    [result] = model.predict(ramp, force=True, boxes="all")
    assert [(f.name, f.reliable) for f in result.findings] == [
        ("Hole", True),
        ("Rumour", False),
        ("Spot", True),
    ]
    assert [f.probability for f in result.findings] == pytest.approx([0.0627, 0.3033, 0.0483], abs=1e-3)
    assert [f.threshold for f in result.findings] == pytest.approx([0.4717, 0.3049, 0.4724], abs=1e-4)
    assert result["Spot"].boxes[0][:4] == pytest.approx((58, 12, 22, 24), abs=1)
    assert model.file.has_seen(["patient-0", "patient-1", "patient-2"]).any()
    assert not model.file.has_seen(["a stranger"]).any()


def stored(name, image):
    model = pleura.load(Path(__file__).with_name(f"{name}.pleura"), full_precision=True)
    return model.predict(image, force=True, boxes="all")[0]


def test_a_graph_model_of_format_2_gives_the_answers_that_it_gave_when_it_was_made():
    result = stored("format-2-graph", np.add.outer(np.arange(60), np.arange(80) * 2).astype(np.uint8))
    probabilities = {finding.name: finding.probability for finding in result.findings}
    assert probabilities == pytest.approx({"Hole": 0.1456, "normal": 0.6784, "Spot": 0.1760}, abs=0.01)
    assert result["normal"].boxes[0][:4] == pytest.approx((0, 38, 31, 22), abs=2)
    assert result.similar[0] == ("normal", pytest.approx(0.666, abs=0.01), None)


def test_a_lesion_model_of_format_2_gives_the_answers_that_it_gave_when_it_was_made():
    y, x = np.indices((71, 71))
    hu = np.where(np.hypot(x - 35, y - 35) < 10.5, 20, -850) + (x * 7 + y * 13) % 40
    result = stored("format-2-lesion", pleura.Image.from_hu(hu.astype(np.int16), (0.7, 0.7)))
    assert result["malignant"].probability == pytest.approx(0.2764, abs=0.01)
    assert result["malignant"].boxes[0][:4] == (25, 25, 21, 21)
    assert result.similar[0] == ("benign", pytest.approx(0.382, abs=0.01), None)


def test_a_file_of_format_3_keeps_its_answers_its_box_rules_and_its_first_models_patients():
    model = pleura.load(Path(__file__).with_name("format-3.pleura"), full_precision=True)
    [result] = model.predict(np.add.outer(np.arange(60), np.arange(80) * 2).astype(np.uint8), boxes="all")
    assert [f.probability for f in result.findings] == pytest.approx([0.0175, 0.2965, 0.0141], abs=1e-3)
    assert result["Spot"].boxes[0][:4] == pytest.approx((31, 30, 18, 16), abs=1)
    assert model.file.has_seen(["site-3", "patient-0", "a stranger"]).tolist() == [True, True, False]
    assert model.file.fingerprints(["site-3"])[0] in model.box_rules.fold_of


def test_an_unfinished_run_is_named_as_one(tmp_path):
    (tmp_path / "run.json").write_text("{}")
    with pytest.raises(pleura.PleuraError, match=r"unfinished.*--resume"):
        pleura.load(tmp_path)
