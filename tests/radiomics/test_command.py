import csv
import io

import nibabel
import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk

import pleura
from pleura.errors import PleuraError
from pleura.jobs.features import features

MASK = np.pad(np.ones((4, 6), np.uint8), 8)


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def nifti(path, voxels):
    nibabel.save(nibabel.Nifti1Image(voxels.T, np.diag([-0.5, -0.5, 2, 1])), path)
    return path


@pytest.fixture
def folder(tmp_path):
    nifti(tmp_path / "slice.nii", MASK.astype(np.int16) * 900 - 850)
    nifti(tmp_path / "scan.nii", np.stack([MASK * 3, MASK * 5]))
    nifti(tmp_path / "solid.nii", np.stack([MASK, MASK * 2]))
    deep = MASK * np.uint16(1200) + 100
    for name, pixels in {
        "film": MASK * 90,
        "deep": deep,
        "mask": MASK,
        "empty": 0 * MASK,
        "small": MASK[2:],
    }.items():
        PIL.Image.fromarray(pixels).save(tmp_path / f"{name}.png")
    return tmp_path


def test_a_table_of_images_and_volumes(folder, cli):
    (folder / "data.csv").write_text(
        "path,mask,label,status\nslice.nii,mask.png,-1,a\nscan.nii,solid.nii,=1+1,b\n"
        "film.png,mask.png,,c\ndeep.png,mask.png,007,d\n"
    )
    status, out, _ = cli("features", folder / "data.csv", "--set", "bin_width=25")
    assert status == 0
    expected = {
        "path": ["slice.nii", "scan.nii", "film.png", "deep.png"],
        "label": ["-1", "'=1+1", "", "007"],
        "input_status": list("abcd"),
        "status": ["ok"] * 4,
        "firstorder_mean": ["50.0", "4.0", "90.0", "1300.0"],
        "intensity_unit": ["HU", "stored", "displayed", "stored"],
        "length_unit": ["mm", "mm", "pixel", "pixel"],
        "shape_area": ["6.0", "", "24.0", "24.0"],
        "shape_volume": ["", "24.0", "", ""],
        "setting_bin_width": ["25.0"] * 4,
        "version_pleura": [pleura.__version__] * 4,
    }
    assert {name: [row[name] for row in rows_of(out)] for name in expected} == expected
    assert cli("features", folder, "--set", "bin_width=25")[1] == out


def test_rows_that_fail_have_their_reason_and_the_rest_is_done(folder, cli):
    (folder / "broken.png").write_text("nothing")
    reasons = {
        "film.png,empty.png": "the mask is empty",
        "gone.png,mask.png": "gone.png is not found",
        "film.png,small.png": "its size is 22 x 18",
        "film.png,lost.png": "lost.png is not found",
        "film.png,": "line 6 names no mask",
        "broken.png,mask.png": "not an image",
    }
    (folder / "data.csv").write_text("\n".join(["path,mask", *reasons, "film.png,mask.png"]))
    status, out, messages = cli("features", folder / "data.csv", "--out", folder / "new/out.csv")
    *failed, done = rows_of((folder / "new/out.csv").read_text())
    assert (status, out, done["shape_area"]) == (1, "", "24.0")
    assert "film.png: the mask is empty" in messages
    for row, reason in zip(failed, reasons.values(), strict=True):
        assert (row["status"], row["shape_area"]) == ("error", "")
        assert reason in row["reason"]


def test_one_label_of_one_volume(folder):
    (row,) = features(folder / "scan.nii", mask=folder / "solid.nii", label=2).rows
    assert (row["firstorder_mean"], row["shape_volume"], row["spacing_mm"]) == (5, 12, "0.5 x 0.5 x 2")


def test_a_real_series_with_a_mask_from_itk(real_data, tmp_path):
    series = real_data / "ct-series/LIDC-IDRI-0001"
    scan = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(series))
    voxels = np.zeros(scan.GetSize()[::-1], np.uint8)
    voxels[8:12, 355:380, 300:330] = 1
    mask = sitk.GetImageFromArray(voxels)
    mask.CopyInformation(scan)
    sitk.WriteImage(mask, tmp_path / "mask.nii.gz")
    (row,) = features(series, mask=tmp_path / "mask.nii.gz").rows
    assert row["firstorder_mean"] == pytest.approx(sitk.GetArrayFromImage(scan)[voxels > 0].mean())
    assert row["shape_volume"] == pytest.approx(voxels.sum() * np.prod(scan.GetSpacing()))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("film.png", "no masks"),
        ("film.png --mask gone.png", "does not exist"),
        ("film.png --mask mask.png --out mask.png", "mask.png exists"),
        ("film.png --mask mask.png --set bins=3", "no setting 'bins'"),
        ("film.png --mask mask.png --model run", "its own masks"),
        ("film.png --mask mask.png --compare-filters", "whole images"),
        ("film.png --model chest-xray", "no segmenter"),
    ],
)
def test_a_wrong_call_does_nothing(folder, cli, monkeypatch, arguments, cause):
    monkeypatch.chdir(folder)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    status, out, messages = cli("features", *arguments.split())
    assert (status, out) == (2, "")
    assert cause in messages
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_filters_are_compared_on_every_slice(tmp_path, cli):
    nifti(tmp_path / "noise.nii", np.random.default_rng(0).normal(0, 1, (3, 30, 30)))
    (tmp_path / "broken.png").write_text("nothing")
    status, out, messages = cli("features", tmp_path, "--compare-filters")
    rows = {row["filter"]: row for row in rows_of(out)}
    assert (status, len(rows), rows["none"]["ssi"], rows["none"]["images"]) == (1, 5, "1.0", "3")
    assert float(rows["median"]["smpi"]) == pytest.approx(0.41, abs=0.05)  # the spread of a median of nine
    assert "broken.png" in messages


def test_a_model_draws_the_masks(tmp_path, cli):
    random, distance = np.random.default_rng(0), np.hypot(*np.ogrid[-35:36, -35:36])

    def crop(name, radius):
        hu = random.normal(np.where(distance < radius, 30, -850), 30 if radius else 0)
        return nifti(tmp_path / f"{name}.nii", hu.astype(np.int16))

    rows = [f"{crop(n, 5 + n % 2 * 6 + n / 20)},{('small', 'large')[n % 2]},{n}" for n in range(60)]
    (tmp_path / "data.csv").write_text("\n".join(["path,label,patient", *rows]))
    settings = {
        "segmenter": "threshold",
        "layout": "crop",
        "selector": "none",
        "pretrained": False,
        "epochs": 10,
        "compare": False,
    }
    pleura.train(tmp_path / "data.csv", out=tmp_path / "run", recipe="dgcnn", settings=settings)

    (tmp_path / "new.csv").write_text(f"path\n{crop('disc', 10)}\n{crop('air', 0)}")
    status, out, _ = cli("features", tmp_path / "new.csv", "--model", tmp_path / "run")
    disc, air = rows_of(out)
    assert (status, disc["mask"], air["status"]) == (1, "model run", "error")
    assert float(disc["shape_equivalent_diameter"]) == pytest.approx(10, rel=0.1)


def test_arrays_are_sent_to_extract():
    for data in (np.eye(9), "scan.nii"):
        with pytest.raises(PleuraError, match="For arrays, call"):
            pleura.features(data, mask=np.eye(9))
