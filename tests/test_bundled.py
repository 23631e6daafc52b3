"""The bundled model, on real films."""

import json

import cv2
import numpy as np
import PIL.Image
import pydicom
import pytest
import sklearn.datasets

import pleura
from pleura.imaging.discovery import image_files
from pleura.inference.guard import POSES
from pleura.inference.model_file import BUNDLED


@pytest.fixture(scope="module")
def model():
    return pleura.load()


@pytest.fixture(scope="module")
def film(sample):
    """The sample film in 8 bits, 920 x 977."""
    return (
        cv2.resize(pleura.read(sample("RG1_UNCR.dcm")).pixels, (920, 977), interpolation=cv2.INTER_AREA) >> 8
    ).astype(np.uint8)


def probabilities(result):
    assert result.status == "ok", result.reason
    return [finding.probability for finding in result.findings]


def test_the_demo_reports_on_the_sample_film_every_time(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [cli("demo")[0], cli("demo")[0]] == [0, 0]
    result = json.loads((tmp_path / "pleura-demo" / "results.jsonl").read_text())
    assert (result["width"], result["height"], len(result["findings"])) == (1841, 1955, 14)
    assert "note" not in result  # MONOCHROME1 was inverted by the reader, not rescued by the guard
    assert any(finding["positive"] and finding["boxes"] for finding in result["findings"])
    assert (tmp_path / "pleura-demo-2" / "report.html").is_file()


def test_its_card_credits_the_data_and_marks_what_is_not_assessed(model, cli):
    status, card, _ = cli("models", "chest-xray")
    assert status == 0
    assert "NIH Clinical Center" in card
    for name, reliable in zip(model.classes, model.file.calibration.reliable, strict=True):
        assert (f"{name} *" in card) != reliable
        assert not reliable or model.card["validation"]["classes"][name]["auroc"]["low"] > 0.49
    assert (BUNDLED / "chest-xray.pleura").stat().st_size < 30e6


def test_one_film_scores_alike_however_it_was_saved(model, film, tmp_path):
    picture, turned = PIL.Image.fromarray(film), PIL.Image.Exif()
    turned[274] = 6
    picture.save(tmp_path / "lossy.jpg", quality=90)
    picture.save(tmp_path / "lossy.webp", quality=90)
    picture.save(tmp_path / "plain.bmp")
    picture.convert("RGBA").save(tmp_path / "alpha.png")
    picture.convert("RGB").quantize(256).save(tmp_path / "palette.png")
    picture.rotate(90, expand=True).save(tmp_path / "turned.jpg", quality=95, exif=turned)
    cv2.imwrite(str(tmp_path / "16-bit.png"), film.astype(np.uint16) * 257)
    cv2.imwrite(str(tmp_path / "12-bit.tif"), film.astype(np.uint16) * 16)
    plain, *saved = model.predict([film, tmp_path])
    assert len(saved) == 8
    for result in saved:
        assert probabilities(result) == pytest.approx(probabilities(plain), abs=0.03), result.path
        assert (result.width, result.height, result.note) == (920, 977, None)


def test_reduced_precision_keeps_the_probabilities(model, film):
    [fast], [full] = model.predict(film), pleura.load(full_precision=True).predict(film)
    assert probabilities(fast) == pytest.approx(probabilities(full), abs=0.02)


@pytest.mark.parametrize("pose", POSES[1:], ids=str)
def test_a_negative_or_turned_film_is_put_right_and_its_maps_lie_as_the_file_does(model, film, pose):
    plain, posed = model.predict([film, pose.apply(film)])
    assert posed.note == f"The image is {pose}. It was put right before scoring."
    assert probabilities(posed) == pytest.approx(probabilities(plain), abs=0.02)
    expected = np.rot90(plain["Effusion"].heatmap.pixels(), pose.turns)
    assert cv2.absdiff(posed["Effusion"].heatmap.pixels(), np.ascontiguousarray(expected)).max() < 16


@pytest.mark.parametrize(
    "name", ["RG3_UNCR.dcm", "693_UNCR.dcm", "US1_UNCR.dcm", "MR2_UNCR.dcm", "OT-PAL-8-face.dcm"]
)
def test_a_leg_a_head_ct_and_their_like_are_refused_on_their_pixels_alone(model, sample, name):
    results = model.predict([sample(name), pleura.read(sample(name)).pixels])
    assert [(result.status, result.findings) for result in results] == [("refused", [])] * 2
    assert "does not look like" in results[1].reason


def test_photos_blanks_and_noise_are_refused_unless_forced(model):
    noise = np.random.default_rng(0).integers(0, 256, (512, 512), np.uint8)
    junk = [*sklearn.datasets.load_sample_images().images, np.zeros((512, 512)), noise]
    assert [result.status for result in model.predict(junk)] == ["refused"] * 4
    assert all(
        len(result.findings) == 14 and "by force" in result.note for result in model.predict(junk, force=True)
    )


def test_a_file_that_says_it_is_no_xray_is_refused(model, sample, tmp_path, cli):
    dataset = pydicom.dcmread(sample("RG1_UNCR.dcm"))
    dataset.Modality = "MR"
    dataset.save_as(tmp_path / "mr.dcm")
    status, output, _ = cli("predict", tmp_path / "mr.dcm")
    assert status == 1
    assert "refused: The file says that it is an MR image; the model takes an X-ray." in output


@pytest.mark.parametrize("source", ["kermany", "shenzhen", "hannover", "radiography"])
def test_other_hospitals_films_pass(model, real_data, source):
    canvases = (model.file.preprocessing(pleura.read(file)) for file in image_files(real_data / source))
    assert np.mean([model.guard.check(canvas) == (None, POSES[0]) for canvas in canvases]) >= 0.98


def test_chest_xray_refuses_a_ct_series_as_one_result(real_data):
    [result] = pleura.load("chest-xray").predict(real_data / "ct-series")
    assert result.status == "refused"
    assert "volume" in result.reason


def test_its_training_patients_are_known_by_their_film_names_in_any_table(model, film, tmp_path):
    for number, name in enumerate(["00000001_007.png", "00000002_007.png", "other.png"]):
        cv2.imwrite(str(tmp_path / name), np.roll(film, 300 * number, axis=0))
    (tmp_path / "labels.csv").write_text(
        "path,label,patient\n00000001_007.png,normal,1\n00000002_007.png,normal,\nother.png,normal,4\n"
    )
    metrics = pleura.evaluate(model, tmp_path).metrics
    assert (metrics["images"], metrics["left_out"]["patients"]) == (1, 2)
    assert metrics["classes"]["Mass"]["negatives"] == 1


def test_boxes_drawn_at_another_size_are_not_scored(model, film, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), film)
    (tmp_path / "labels.csv").write_text("path,label,x,y,width,height\na.png,Mass,1500,800,200,200\n")
    metrics = pleura.evaluate(model, tmp_path, out=tmp_path / "out").metrics
    assert (metrics["boxes_outside"], "boxes" in metrics) == (1, False)


def test_a_film_whose_pixels_are_not_square_scores_as_it_does_with_square_ones(model, sample):
    film = pleura.read(sample("RG1_UNCR.dcm")).pixels[:1954]
    halved = cv2.resize(film, None, fx=1, fy=0.5, interpolation=cv2.INTER_AREA)
    images = [(film, (0.2, 0.2)), (halved, (0.4, 0.2)), (np.rot90(halved), (0.2, 0.4))]
    square, flat, turned = model.predict(pleura.Image(pixels, spacing=spacing) for pixels, spacing in images)
    for result in (flat, turned):
        assert [f.probability for f in result.findings] == pytest.approx(
            [f.probability for f in square.findings], abs=0.02
        )
    x, y, width, height = square["Mass"].boxes[0][:4]
    assert flat["Mass"].boxes[0][:4] == pytest.approx((x, y / 2, width, height / 2), abs=20)
