import csv

import cv2
import numpy as np
import pytest

from pleura.imaging.discovery import find_inputs
from pleura.imaging.image import Image
from pleura.inference.model_file import ModelFile
from pleura.jobs.preprocess import preprocess
from pleura.preprocessing.colours import palette
from pleura.preprocessing.settings import PUBLISHED


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", pixels)[1].tobytes())
    return path


def test_the_published_chain_is_the_default(cli, film, tmp_path):
    status, _, messages = cli("preprocess", save(tmp_path / "a.png", film), "--out", tmp_path / "out")
    assert status == 0
    assert "1 processed, 0 unreadable" in messages
    written = cv2.imread(tmp_path / "out/images/a.png")[..., ::-1]
    assert np.array_equal(written, palette("green-fire-blue")[PUBLISHED.enhance(PUBLISHED(Image(film)))])
    assert cv2.imread(tmp_path / "out/sheets/a.jpg").shape[1] // 224 == 5
    assert (tmp_path / "out/report.html").read_text().count("data:image/jpeg") == 1
    assert find_inputs([tmp_path]) == [tmp_path / "a.png"]


def test_folders_are_kept_names_never_collide_and_bad_files_are_reported(cli, film, tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    names = [
        "sick/a.png",
        "sick/A.jpg",
        "sick/a-2.png",
        "well/a.png",
        "1.2.3",
        "1.2.4",
        "b.jpg",
        "b.png/c.png",
    ]
    for name in [*names, "x" * 250 + ".png"]:
        save(data / name, film[::8, ::8])
    (data / "<i>broken.png").write_text("no picture")

    status, _, messages = cli("preprocess", data, "--out", out)

    assert status == 1
    assert "<i>broken.png: not an image" in messages
    assert "&lt;i&gt;broken.png" in (out / "report.html").read_text()
    images = {
        row["path"]: row["image"] for row in csv.DictReader((out / "results.csv").read_text().splitlines())
    }
    assert images.pop(str(data / "<i>broken.png")) == ""
    assert images[str(data / "well/a.png")] == "images/well/a.png"
    assert images[str(data / "1.2.3")] == "images/1.2.3.png"
    assert len({name.lower() for name in images.values() if (out / name).is_file()}) == 9


@pytest.mark.parametrize("there", ["images/a.png", "report.html"])
def test_nothing_is_overwritten(cli, film, tmp_path, there):
    before = save(tmp_path / there, film[:9]).read_bytes()
    status, _, messages = cli("preprocess", save(tmp_path / "a.png", film), "--out", tmp_path)
    assert status == 2
    assert "already holds" in messages
    assert (tmp_path / there).read_bytes() == before


@pytest.mark.parametrize(
    "setting",
    ["blur=1", "denoise=-1", "denoise=nan", "size=1.5", "size=99999", "colours=red", "remove_text=2"],
)
def test_wrong_settings_are_named(cli, tmp_path, setting):
    status, _, messages = cli("preprocess", "a.png", "--out", tmp_path / "out", "--set", setting)
    assert status == 2
    assert setting.partition("=")[0] in messages
    assert not (tmp_path / "out").exists()


def test_settings_switch_steps_off(film, tmp_path):
    settings = {"remove_text": "False", "denoise": 0, "clahe": "0", "colours": "grey", "size": 978}
    [result] = preprocess(film, out=tmp_path, settings=settings)
    assert np.array_equal(cv2.imread(result.image, cv2.IMREAD_UNCHANGED)[:, 29:-29], film)


def test_a_model_gives_what_its_network_sees(film, tmp_path):
    chain = ModelFile.open("chest-xray").preprocessing
    expected = chain.network_input(chain(Image(film)).pixels).astype(int)
    for result in preprocess([film, ~np.rot90(film)], out=tmp_path, model="chest-xray"):
        assert abs(cv2.imread(result.image, cv2.IMREAD_UNCHANGED) - expected).max() <= 2
