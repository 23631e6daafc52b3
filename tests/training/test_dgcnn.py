"""The recipe from end to end, on drawn crops in DICOM and on drawn slices as pictures."""

import csv
import subprocess
import sys
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import phantoms
import pytest
import timm
import torch
from drawn_lesions import CROP_MM, FIELD_MM, chest, crop, dice
from imaging.made_files import save_slice
from safetensors.torch import save_file

import pleura
from pleura.errors import PleuraError
from pleura.imaging.image import Image, Volume
from pleura.inference.guard import Pose
from pleura.networks.appearance import Appearance
from pleura.radiomics.segmentation import enclosed

PIXEL = CROP_MM / 71
TRUNK = "test_resnet"


def write_table(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("path", "mask", "label", "patient"), *rows])
    return path


def outlined(result):
    return enclosed(
        [np.array(one.points, np.int32) for one in result.outlines], (result.height, result.width)
    )


def nodule(radius, **options):
    return Image.from_hu(crop(radius, **options)[0], (PIXEL, PIXEL))


def picture(lesion=None, **options):
    hu, mask = chest(lesion, side=128, **options)
    return Image.from_hu(hu).pixels, mask


@pytest.fixture(scope="module")
def crop_rows(tmp_path_factory):
    """Large lesions are malignant unless they are calcified, so size alone cannot class them."""
    folder, random, rows = tmp_path_factory.mktemp("crops"), np.random.default_rng(0), []
    for row in range(120):
        large, calcified = row % 3 > 0, row % 3 == 2
        radius = random.uniform(8, 13) if large else random.uniform(3, 6)
        hu, mask = crop(radius, seed=row, density=600 if calcified else 0, wall=row % 2, vessel=row % 5 == 0)
        blotches = cv2.resize(random.normal(0, 50, (12, 12)), hu.shape)  # or the audit takes them for copies
        hu = np.maximum(hu + blotches, -1000)
        save_slice(folder / f"{row}.dcm", hu, (0, 0, 0), PixelSpacing=[round(PIXEL, 4)] * 2)
        cv2.imwrite(folder / f"{row}.png", mask * np.uint8(255))
        label = "malignant" if large and not calcified else "benign"
        rows.append((folder / f"{row}.dcm", folder / f"{row}.png", label, f"p{row}"))
    return rows


@pytest.fixture(scope="module")
def crops(crop_rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    settings = {"segmenter": "learned", "segmenter_steps": 100, "size": 48, "evaluations": 300, "epochs": 60}
    torch.manual_seed(0)
    save_file(timm.create_model(TRUNK).state_dict(), folder / "trunk.safetensors")
    settings |= {"backbone": TRUNK, "weights": str(folder / "trunk.safetensors")}
    return pleura.train(
        write_table(folder / "crops.csv", crop_rows), out=folder / "run", recipe="dgcnn", settings=settings
    )


@pytest.fixture(scope="module")
def slices(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("slices"), np.random.default_rng(0)
    for row in range(90):
        name, radius = [("normal", 0), ("nodule", 8), ("mass", 22)][row % 3]
        place = random.choice([-1, 1]) * random.uniform(65, 90), random.uniform(-40, 40)
        pixels = picture((*place, radius), seed=row)[0]
        texture = cv2.resize(random.normal(0, 8, (24, 24)), pixels.shape)
        moved = cv2.getRotationMatrix2D(random.uniform(30, 100, 2), *random.uniform([-12, 0.8], [12, 1]))
        (folder / "data" / name).mkdir(parents=True, exist_ok=True)
        pixels = cv2.warpAffine(
            (pixels + texture).clip(0, 255).astype(np.uint8), moved, pixels.shape, borderValue=60
        )
        cv2.imwrite(folder / "data" / name / f"{row}.png", pixels)
    settings = {"size": 128, "compare": False, "evaluations": 300, "own_weight": 5, "validation": 0.25}
    return pleura.train(
        folder / "data", out=folder / "run", recipe="dgcnn", settings=settings, as_published=True
    )


def test_the_model_beats_size_alone_and_is_compared_with_every_rival(crops):
    comparison = crops.metrics["comparison"]
    assert comparison["model"]["auroc"]["value"] > 0.97
    assert comparison["rivals"]["Size alone"]["auroc"]["value"] < 0.9
    assert set(comparison["rivals"]) == {
        "SVM",
        "CNN",
        "Size alone",
        "Without appearance",
        "Dual GCN alone",
        "Dual GCN + WOA",
        "Dual GCN + BFO",
    }


def test_card_and_report_give_both_segmenters_and_the_chosen_features(crops):
    card, page = crops.model.card, (crops.folder / "report.html").read_text()
    figures = card["segmentation"]["figures"]
    assert (card["segmentation"]["layout"], card["segmentation"]["segmenter"]) == ("crop", "learned")
    assert figures["learned"]["test"] == crops.metrics["outlines"]
    assert min(own["test"]["dice"]["value"] for own in figures.values()) > 0.8
    assert all(name in page for name in card["selection"]["chosen"]["wbfo"])
    assert "patients. Size and calcified" in " ".join(page.split())
    assert "32 features of the lesion" in page
    assert {"shape_area", "calcified_share"} <= set(card["selection"]["chosen"]["wbfo"])
    assert {"convergence.svg", "outlines.svg"} <= {path.name for path in (crops.folder / "plots").iterdir()}


def test_a_crop_is_outlined_and_classed_with_no_mask(crops):
    images = [nodule(4), nodule(10), nodule(10, density=600)]
    results = crops.model.predict(images, force=True)
    assert [result.positives[0].name for result in results] == ["benign", "malignant", "benign"]
    assert dice(outlined(results[1]), crop(10)[1]) > 0.85
    assert results[1]["malignant"].boxes[0][:4] == pytest.approx((21, 21, 29, 29), abs=4)
    assert results[1].similar[0].label == "malignant"
    assert crops.model.predict(images[1], force=True)[0].to_dict() == results[1].to_dict()


def test_what_was_assumed_is_said(crops):
    [result] = crops.model.predict(nodule(10).pixels, force=True)
    assert result["malignant"].positive
    assert "0.70 mm was assumed" in result.note


def test_a_model_of_crops_refuses_slices_and_volumes(crops):
    hu = chest((80, 0, 10))[0]
    whole, volume = crops.model.predict(
        [Image.from_hu(hu, (FIELD_MM / 256,) * 2), Volume(hu[None], np.eye(4))]
    )
    assert (whole.status, volume.status) == ("refused", "refused")
    assert "whole slice" in whole.reason
    assert "crops" in volume.reason


def test_segment_and_evaluate_refuse_what_predict_does(crops, crop_rows, tmp_path):
    rows = [(tmp_path / f"{row}.dcm", "", ("benign", "malignant")[row % 2], f"q{row}") for row in range(6)]
    for row, (path, *_) in enumerate(rows):
        save_slice(path, chest((80, 9 * row, 10), seed=row)[0], (0, 0, 0), PixelSpacing=[1.4] * 2)
    film = replace(nodule(10), modality="xray")
    for image, words in [(rows[0][0], "whole slice"), (film, "X-ray")]:
        mask, reason = crops.model.segment(image)
        assert words in reason
        assert (reason, mask.any()) == (crops.model.predict(image)[0].reason, False)
    assert dice(crops.model.segment(film, force=True).mask, crop(10)[1]) > 0.85
    assert crops.model.segment(crop_rows[1][0]).reason is None
    assert pleura.evaluate(crops.model, write_table(tmp_path / "t.csv", rows)).metrics[
        "would_be_refused"
    ] == [str(row[0]) for row in rows]


def test_a_training_crop_is_its_own_most_similar_case(crops):
    with (crops.folder / "split.csv").open() as file:
        row = next(row for row in csv.DictReader(file) if row["split"] == "train")
    nearest = pleura.load(crops.folder).predict(row["path"], force=True)[0].similar[0]
    assert (nearest.path, nearest.label, nearest.similarity) == (row["path"], row["label"], 1)


def test_appearance_is_of_the_outlined_place_and_on_one_scale(crops):
    network = Appearance(TRUNK, str(crops.folder.parent / "trunk.safetensors"))
    views = torch.randint(256, (20, 2, 48, 48), dtype=torch.uint8)
    views[:, 1] = torch.tensor(crop(8, shape=(48, 48))[1])
    network.fit(views)
    features = network(views).detach()
    assert features.shape == (20, 32)
    assert (features.mean(0).abs().max(), features.std()) == pytest.approx((0, 1), abs=0.01)
    assert not torch.allclose(
        network(torch.stack([views[:, 0], views[:, 1].roll(12, 1)], 1)), features, atol=0.1
    )
    views[:, 1] = 0
    assert not network(views).any()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"weights": "none.safetensors"}, "pretrained=false leaves out"),
        ({"backbone": "nosuch"}, "no backbone"),
    ],
)
def test_weights_that_cannot_be_had_stop_the_run_early(crop_rows, tmp_path, monkeypatch, settings, words):
    monkeypatch.delattr("pleura.training.lesions.segment_all")
    table = write_table(tmp_path / "t.csv", crop_rows[:40])
    with pytest.raises(PleuraError, match=words):
        pleura.train(table, out=tmp_path / "run", recipe="dgcnn", settings=settings)


def test_x_rays_stop_training_where_the_table_says_so(tmp_path):
    table = phantoms.write_table(tmp_path, images=60)
    header, *rows = table.read_text().splitlines()
    table.write_text("\n".join([f"{header},modality", *(f"{row},xray" for row in rows)]))
    with pytest.raises(PleuraError, match=r"is an X-ray; (\d+) of the \1 training images are not CT"):
        pleura.train(table, out=tmp_path / "run", recipe="dgcnn")


def test_unmarked_x_rays_stop_training(real_data, tmp_path):
    films = islice((real_data / "nih" / "images").iterdir(), 40)
    table = write_table(
        tmp_path / "t.csv", [(path, "", "ab"[row % 2], row) for row, path in enumerate(films)]
    )
    with pytest.raises(PleuraError, match="look like chest X-rays"):
        pleura.train(table, out=tmp_path / "run", recipe="dgcnn")


def test_prediction_needs_no_pytorch(crops, crop_rows):
    script = "import sys, pleura; [r] = pleura.load(sys.argv[1]).predict(sys.argv[2], force=True)\n"
    script += "print(r.positives[0].name, 'torch' in sys.modules)"
    printed = subprocess.check_output(
        [sys.executable, "-c", script, crops.folder, crop_rows[1][0]], text=True
    )
    assert printed.split() == ["malignant", "False"]


def test_a_mask_of_another_size_stops_training(crop_rows, tmp_path):
    cv2.imwrite(tmp_path / "small.png", np.eye(40, dtype=np.uint8))
    table = write_table(tmp_path / "t.csv", [(path, "small.png", *rest) for path, _, *rest in crop_rows[:40]])
    with pytest.raises(PleuraError, match="its size is 40 x 40, but the image's is 71 x 71"):
        pleura.train(table, out=tmp_path / "run", recipe="dgcnn", settings={"pretrained": False})


def test_slices_in_three_classes_need_no_masks(slices):
    assert slices.model.card["segmentation"]["layout"] == "slice"
    assert "appearance.onnx" not in slices.model.file.parts
    assert slices.metrics["mean"]["auroc"]["value"] > 0.95
    (clear, _), (ill, mask) = picture(), picture((80, 20, 22))
    normal, mass = slices.model.predict([clear, ill], force=True)
    assert "Nothing is outlined: nothing solid" in normal.note
    assert normal["normal"].probability > 0.5 > mass["normal"].probability
    assert dice(outlined(mass), mask) > 0.85


def test_a_turned_negative_is_outlined_as_its_file_lies(slices):
    pixels, pose = picture((80, 20, 22))[0], Pose(True, 1)
    upright, turned = (
        slices.model.reading(image, slices.model.file.preprocessing(image), own)
        for image, own in [(Image(pixels), Pose()), (Image(pose.apply(pixels).copy()), pose)]
    )
    assert np.array_equal(upright.logits, turned.logits)
    assert {(y, 127 - x) for x, y in upright.outlines[0].points} == set(turned.outlines[0].points)


def test_evaluate_gives_the_hit_rate_on_one_class_with_masks(slices, tmp_path):
    rows = []
    for row, x in enumerate([-80, 70, 80, 90, 75]):
        pixels, mask = picture((x, 10 * row, 20), seed=row)
        cv2.imwrite(tmp_path / f"{row}.png", pixels)
        wrong = {3: mask[:, ::-1], 4: mask[:50]}.get(row, mask)
        cv2.imwrite(tmp_path / f"m{row}.png", wrong * np.uint8(255))
        rows.append((f"{row}.png", f"m{row}.png", "mass", f"q{row}"))
    figures = pleura.evaluate(slices.model, write_table(tmp_path / "t.csv", rows)).metrics["outlines"]
    assert (figures["images"], figures["unusable_masks"], figures["hit_rate"]["value"]) == (4, 1, 0.75)
