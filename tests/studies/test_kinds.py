"""With the real fitting, for each kind of model."""

import csv

import cv2
import numpy as np
import phantoms
import pytest
from drawn_lesions import CROP_MM, crop, dice
from imaging.made_files import save_slice

import pleura
from pleura import studies
from pleura.datasets.cache import decode
from pleura.datasets.loading import load_data
from pleura.evaluation.outlines import mask_of
from pleura.inference.model_file import ModelFile
from pleura.recipes import find_recipe
from pleura.studies.chains import chains_of, file_settings, with_chain
from pleura.training.copies import draw_balanced, write_copies

pytestmark = pytest.mark.usefixtures("undrawn")
PIXEL = round(CROP_MM / 71, 4)


@pytest.fixture(scope="module")
def crops(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("crops"), np.random.default_rng(0)
    rows = [("path", "mask", "label", "patient")]
    for row in range(48):
        hu, mask = crop(random.uniform(4, 6) if row % 4 else random.uniform(9, 13), seed=row)
        hu = np.maximum(hu + cv2.resize(random.normal(0, 50, (12, 12)), hu.shape), -1000)
        save_slice(folder / f"{row}.dcm", hu, (0, 0, 0), PixelSpacing=[PIXEL] * 2)
        cv2.imwrite(folder / f"{row}.png", mask * np.uint8(255))
        rows.append((f"{row}.dcm", f"{row}.png", "benign" if row % 4 else "malignant", f"p{row}"))
    with (folder / "crops.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder / "crops.csv"


def test_a_network_and_a_graph_model_are_trained_and_compared(table, tmp_path):
    settings = phantoms.tiny_trunk(size=32, epochs=6, lr=5e-3, augmentation="none", validation=0.2)
    done = studies.compare(table, out=tmp_path, recipes=["znet", "deepchestgnn"], settings=settings)
    assert {ModelFile.open(path).kind for path in tmp_path.glob("trials/*.trial")} == {"network", "graph"}
    for row in done.table.records():
        assert 0 < row["Seconds an epoch"] < row["Seconds to fit"]
        assert row["AUROC low"] <= row["AUROC"] <= row["AUROC high"]


def test_a_lesion_model_meets_the_noise_and_has_its_filter_for_a_chain(crops, tmp_path):
    settings = {"selector": "none", "epochs": 30, "validation": 0.25, "size": 48}
    studies.ablate(
        crops, out=tmp_path / "a", vary={"units": [8]}, recipe="dgcnn", settings=settings, as_published=True
    )
    [trial] = tmp_path.glob("a/trials/*.trial")
    file = ModelFile.open(trial)
    chains, own = chains_of(file_settings(file), file.kind)
    assert (own, file_settings(with_chain(file, chains["off"]))["filter"]) == ("on", "none")
    done = studies.noise(crops, out=tmp_path / "n", model=trial, damage={"salt-and-pepper": [1]})
    assert done.results["figures"]["unspoiled, chain on"]["images"] in (14, 15)  # those that it did not see
    clean, spoiled = (row["AUROC, chain on"] for row in done.table.records())
    assert clean > 0.95
    assert spoiled < 0.8


def test_a_lesions_copy_keeps_its_units_its_pixel_size_and_its_mask(crops, tmp_path):
    recipe = find_recipe("dgcnn").configured({})
    films = decode(load_data(crops), recipe.preprocessing)
    draw = draw_balanced(films.manifest, recipe)
    drawn = write_copies(films, draw, recipe, tmp_path)
    assert draw.repeated.sum() == 12
    for place in np.flatnonzero(draw.repeated):
        copy, mask = pleura.read(drawn.paths[place]), mask_of(drawn, place)
        assert copy.spacing == pytest.approx((PIXEL, PIXEL))
        assert dice(copy.hu > -400, mask) > 0.97 > dice(mask_of(films.manifest, draw.rows[place]), mask)
