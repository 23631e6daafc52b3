import cv2
import numpy as np
import phantoms

from pleura.datasets import cache
from pleura.datasets.loading import load_data
from pleura.imaging.reader import read_image
from pleura.preprocessing.chain import Preprocessing


def test_only_new_or_changed_images_and_settings_are_decoded(tmp_path, monkeypatch):
    manifest = load_data(phantoms.write_table(tmp_path, images=6))
    decoded = []
    monkeypatch.setattr(cache, "read_image", lambda path: decoded.append(path) or read_image(path))
    cache.decode(manifest, Preprocessing(64))
    cache.decode(manifest, Preprocessing(64))
    assert sorted(decoded) == sorted(manifest.paths)

    cv2.imwrite(manifest.paths[2], np.eye(90, 70, dtype=np.uint8))
    films = cache.decode(manifest, Preprocessing(64))
    assert decoded[6:] == [manifest.paths[2]]
    assert films.sizes[2].tolist() == [70, 90]
    assert (films.pixels([2])[0] == Preprocessing(64)(read_image(manifest.paths[2])).pixels).all()
    assert cache.decode(manifest, Preprocessing(32)).pixels(range(6)).shape == (6, 32, 32)


def test_a_file_that_broke_is_listed_and_not_served_from_the_cache(tmp_path):
    manifest = load_data(phantoms.write_table(tmp_path, images=6))
    cache.decode(manifest, Preprocessing(64))
    (tmp_path / "3.png").write_bytes(b"")
    films = cache.decode(manifest, Preprocessing(64))
    [skipped] = films.manifest.skipped
    assert len(films) == 5
    assert skipped.path.endswith("3.png")
    assert "empty" in skipped.reason
