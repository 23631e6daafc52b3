import json
from dataclasses import replace

import nibabel
import numpy as np
import pydicom
import pytest
from drawn_scans import Nodule, body_scan, save_dicom

import pleura
from pleura.inference import nodule_model

NODULES = {
    "small": Nodule((60, 30, -90), 5),
    "large": Nodule((20, -40, -85), 24),
    "mass": Nodule((-40, 45, 85), 45),
    "ground glass": Nodule((70, -20, 80), 14, -620),
    "on the chest wall": Nodule((0, 0, 133), 12),
    "at the apex": Nodule((133, 0, -72), 10),
    "on the diaphragm": Nodule((-63, 15, -60), 9),
}
ONE = Nodule((20, -40, -85), 16)


@pytest.fixture(scope="module")
def model():
    return pleura.load("ct-nodule")


@pytest.fixture(scope="module")
def whole(model):
    return model.predict(body_scan(NODULES.values()))[0]


@pytest.fixture(scope="module")
def slab():
    return body_scan([ONE], span=(0, 40), width=360)


def lies_in(box, nodule):
    return np.linalg.norm(np.subtract(box.position_mm[::-1], nodule.centre)) < nodule.diameter / 2


@pytest.mark.parametrize("kind", NODULES)
def test_each_kind_of_nodule_is_found_once_in_a_whole_body(whole, kind):
    nodule, boxes = NODULES[kind], whole["nodule"].boxes
    [box] = [box for box in boxes if lies_in(box, nodule)]
    assert boxes.index(box) <= len(NODULES)
    assert box.diameter_mm == pytest.approx(nodule.diameter, rel=0.3)


def test_the_result_is_short_ordered_and_consistent(whole):
    nodule, malignant = whole["nodule"], whole["malignant"]
    scores = [box.score for box in nodule.boxes]
    assert (whole.slices, whole.width, whole.note) == (192, 440, None)
    assert len(scores) <= len(NODULES) + 4
    assert scores == sorted(scores, reverse=True)
    assert nodule.threshold <= scores[-1] <= scores[0] == nodule.probability
    assert (
        malignant.probability == max(box.malignancy for box in nodule.boxes) == malignant.boxes[0].malignancy
    )
    by_size = sorted(nodule.boxes, key=lambda box: box.diameter_mm)
    assert by_size[0].malignancy < malignant.threshold < by_size[-1].malignancy
    best, heat = nodule.boxes[0], nodule.heatmap.pixels()
    assert nodule.slice == best.slice
    assert heat[best.y + best.height // 2, best.x + best.width // 2] > 200


def test_a_series_needs_no_options_and_boxes_lie_in_the_files_pixels(cli, slab, tmp_path):
    status, output, _ = cli("predict", save_dicom(tmp_path / "ct", slab), "--format", "jsonl")
    result = json.loads(output)
    box = result["findings"][0]["boxes"][0]
    assert (status, result["model"], result["note"]) == (
        0,
        "ct-nodule",
        "The scan covers only part of the lungs.",
    )
    assert box["position_mm"] == pytest.approx(ONE.centre[::-1], abs=1.5)
    file = pydicom.dcmread(tmp_path / "ct" / f"{len(slab.hu) - box['slice']}.dcm")
    assert file.ImagePositionPatient[2] == box["z_mm"]
    boxed = file.pixel_array[box["y"] : box["y"] + box["height"], box["x"] : box["x"] + box["width"]]
    assert (boxed > 600).sum() == pytest.approx(np.pi * 8**2, rel=0.15)


def test_nifti_gives_the_same_nodules(model, slab, tmp_path):
    to_ras = np.diag([-1, -1, 1, 1]) @ slab.affine[:, [2, 1, 0, 3]]
    nibabel.save(nibabel.as_closest_canonical(nibabel.Nifti1Image(slab.hu.T, to_ras)), tmp_path / "ct.nii")
    saved, given = model.predict([tmp_path / "ct.nii", slab], boxes="all")
    assert saved["nodule"].boxes == given["nodule"].boxes
    assert sum(box.score < given["nodule"].threshold for box in given["nodule"].boxes) == 5


@pytest.mark.parametrize("scanner", [{"slice_mm": 5}, {"slice_mm": 0.6, "pixel": 0.8, "noise": 150}])
def test_other_scanners(model, scanner):
    nodule = ONE._replace(diameter=8)
    [result] = model.predict(body_scan([nodule], span=(5, 35), width=300, **scanner))
    assert lies_in(result["nodule"].boxes[0], nodule)
    assert ("small nodules may be missed" in result.note) == (scanner["slice_mm"] == 5)


def test_clear_lungs_are_negative(model):
    [result] = model.predict(body_scan(span=(100, 140), width=360))
    assert [(found.positive, found.boxes) for found in result.findings] == [(False, [])] * 2
    assert not result["malignant"].heatmap.pixels().any()


def test_a_list_that_is_cut_short_says_so(model, monkeypatch):
    monkeypatch.setattr(nodule_model, "MOST_NODULES", 1)
    [result] = model.predict(body_scan([ONE, Nodule((20, 0, 110), 12)], span=(5, 35), width=360))
    assert len(result["nodule"].boxes) == 1
    assert "there are more" in result.note


@pytest.mark.parametrize("span", [(-400, -125), (140, 330)], ids=["belly", "neck"])
def test_a_scan_without_lungs_is_refused(model, span):
    [result] = model.predict(body_scan(span=span, slice_mm=5, pixel=2), force=True)
    assert (result.status, result.findings) == ("refused", [])
    assert "No aerated lung" in result.reason


def test_other_inputs_are_refused_with_their_reasons(model, slab):
    inputs = {
        "not a CT": replace(slab, modality="mr"),
        "voxel size": replace(slab, affine=slab.affine * 1000),
        "check its voxel size": replace(slab, affine=slab.affine / 1000),
        "No aerated lung": replace(slab, hu=np.zeros_like(slab.hu)),
        "70 mm wide, too little of a chest": replace(slab, hu=slab.hu[:, 105:175, 60:130]),
        "10 mm long": replace(slab, hu=slab.hu[6:10]),
        "folder of a DICOM series": slab.slice(8),
    }
    for reason, result in zip(inputs, model.predict(inputs.values()), strict=True):
        assert result.status == "refused"
        assert reason in result.reason


def test_a_scan_that_lost_its_voxel_size_is_refused_or_noted(model):
    scan = body_scan([ONE], span=(10, 30), slice_mm=1, pixel=0.7, width=358.4)
    lost = replace(scan, affine=np.rint(scan.affine))
    assert (lost.width, lost.spacing) == (512, (1, 1, 1))
    refused, doubted = model.predict([lost, replace(lost, hu=lost.hu[..., 6:-6])])
    assert (refused.status, doubted.status) == ("refused", "ok")
    assert "exactly 1 x 1 x 1 mm, which makes the scan 512 mm wide" in refused.reason
    assert "500 mm wide" in doubted.note
    assert refused.reason in model.predict(lost, force=True)[0].note


def test_a_short_scan_says_what_it_may_miss(model, slab):
    assert "only 20 mm long: a nodule" in model.predict(replace(slab, hu=slab.hu[4:12]))[0].note


def test_the_card_says_what_was_measured(cli, model, tmp_path):
    status, output, _ = cli("models", "ct-nodule")
    assert status == 0
    assert all(words in output for words in ("On the test blocks", "On the test patients", "never measured"))
    assert model.file.path.stat().st_size < 10e6
    status, _, messages = cli("evaluate", "ct-nodule", tmp_path)
    assert status == 2
    assert "whole CT scans" in messages


def test_the_real_nodule_comes_first(model, real_data):
    [result] = model.predict(real_data / "ct-series")
    box = result["nodule"].boxes[0]
    assert lies_in(box, Nodule((-117, 86, 56), 10))
    assert 20 < box.diameter_mm < 32
    assert result["malignant"].positive
