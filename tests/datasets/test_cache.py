import os
import random
import shutil
from dataclasses import fields, replace
from pathlib import Path

import cv2
import numpy as np
import phantoms
import pytest
from datasets.faults import full_disk, killed, start

from pleura.datasets import cache, decoding
from pleura.datasets.loading import load_data
from pleura.datasets.store import Store
from pleura.errors import PleuraError
from pleura.imaging.reader import read_image
from pleura.preprocessing.chain import Preprocessing

CHAIN = Preprocessing(64)
OTHER_RUN = """
import sys
from pleura.datasets import cache, decoding
from pleura.datasets.loading import load_data
from pleura.preprocessing.chain import Preprocessing
manifest, chain = load_data(sys.argv[1]), Preprocessing(64)
"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("PLEURA_CACHE", str(folder))
    return folder


def noise(seed):
    return np.random.default_rng(seed).integers(256, size=(40, 48), dtype=np.uint8)


def noisy_data(folder, images):
    """Bitmaps, so that all files have one size."""
    for number in range(images):
        cv2.imwrite(folder / f"{number}.bmp", noise(number))
    rows = "".join(f"{number}.bmp,{'ab'[number % 2]}\n" for number in range(images))
    (folder / "labels.csv").write_text(f"path,label\n{rows}")
    return load_data(folder)


def overwrite(path, pixels):
    """In place, with the same size and time of modification."""
    before = Path(path).stat()
    cv2.imwrite(path, pixels)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert Path(path).stat().st_size == before.st_size


def assert_shows(films, seeds):
    expected = [CHAIN(read_image(noise(seed))).pixels for seed in seeds]
    assert np.array_equal(films.pixels(range(len(films))), expected)
    assert (films.sizes == [48, 40]).all()


def test_only_new_or_changed_images_and_settings_are_decoded(tmp_path, monkeypatch):
    manifest = load_data(phantoms.write_table(tmp_path, images=6))
    decoded = []
    monkeypatch.setattr(decoding, "read_image", lambda path: decoded.append(path) or read_image(path))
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


def test_each_setting_that_changes_pixels_has_its_own_cache():
    names = [field.name for field in fields(CHAIN) if field.name != "colours"]
    chains = [CHAIN, *(replace(CHAIN, **{name: "another value"}) for name in names)]
    assert len({store.file for chain in chains for store in cache.stores(chain)}) == 2 * len(chains)


def test_a_change_that_keeps_size_and_time_is_seen(tmp_path):
    manifest = noisy_data(tmp_path, 2)
    for seed in range(10, 20):  # also right after the last one
        overwrite(manifest.paths[1], noise(seed))
        assert_shows(cache.decode(manifest, CHAIN), [0, seed])


def test_a_swapped_link_is_seen(tmp_path):
    manifest = noisy_data(tmp_path, 3).take(np.array([0]))
    for seed in (1, 2, 1):
        os.utime(tmp_path / f"{seed}.bmp", (0, 0))
    for seed in (1, 2, 1):
        (tmp_path / "0.bmp").unlink()
        (tmp_path / "0.bmp").symlink_to(f"{seed}.bmp")
        assert_shows(cache.decode(manifest, CHAIN), [seed])


def test_pixels_that_lie_beside_their_header_are_never_stale(tmp_path):
    header = "NDims = 2\nDimSize = 48 40\nElementType = MET_UCHAR\nElementDataFile = film.raw\n"
    (tmp_path / "film.mhd").write_text(header)
    (tmp_path / "labels.csv").write_text("path,label\nfilm.mhd,a\n")
    for seed in (1, 2):
        noise(seed).tofile(tmp_path / "film.raw")
        assert_shows(cache.decode(load_data(tmp_path), CHAIN), [seed])


@pytest.mark.parametrize("changes", [1, 9])
def test_a_file_that_changes_while_it_is_decoded(tmp_path, monkeypatch, changes):
    manifest, later = noisy_data(tmp_path, 2), list(range(10, 10 + changes))

    def read_and_change(path):
        image = read_image(path)
        if path.endswith("1.bmp") and later:
            overwrite(path, noise(later.pop()))
        return image

    monkeypatch.setattr(decoding, "read_image", read_and_change)
    films = cache.decode(manifest, CHAIN)
    assert_shows(films, [0, 10] if changes == 1 else [0])
    assert ["keeps changing" in row.reason for row in films.manifest.skipped] == [True] * (changes > 1)


def test_a_run_keeps_its_pixels_when_another_decodes_a_changed_image(tmp_path, own_cache):
    manifest = noisy_data(tmp_path, 2)
    first = cache.decode(manifest, CHAIN)
    overwrite(manifest.paths[1], noise(7))
    assert_shows(cache.decode(manifest, CHAIN), [0, 7])
    assert_shows(first, [0, 1])

    shutil.rmtree(own_cache)
    assert_shows(first.take(np.array([0])), [0])
    assert first.store.file.stat().st_mode & 0o777 == 0o600
    with pytest.raises(PleuraError, match=r"1\.bmp has changed since this run began"):
        first.pixels([1])


def test_touching_files_does_not_grow_the_cache(tmp_path):
    manifest = noisy_data(tmp_path, 40)
    file = cache.decode(manifest, CHAIN).store.file
    size = file.stat().st_size
    for _ in range(3):
        for path in manifest.paths:
            Path(path).touch()
        cache.decode(manifest, CHAIN)
    assert file.stat().st_size < 1.2 * size


def damaged(content, seed):
    chance, content = random.Random(seed), bytearray(content)
    at = chance.randrange(len(content))
    if seed % 4 == 0:
        return content[:at]
    if seed % 4 == 1:  # a block that never reached the disk
        content[at : at + 4096] = bytes(len(content[at : at + 4096]))
    elif seed % 4 == 2:
        for place in chance.sample([place for place, byte in enumerate(content) if byte], 5):
            content[place] ^= 1 << chance.randrange(8)
    else:  # the header or the schema
        content[chance.choice([*range(120), *range(16384 - 160, 16384)])] = chance.randrange(256)
    return content


@pytest.mark.parametrize("which", [0, 1])
def test_a_damaged_cache_gives_the_right_pixels_all_the_same(tmp_path, which):
    manifest = noisy_data(tmp_path, 8)
    running, file = cache.decode(manifest, CHAIN), cache.stores(CHAIN)[which].file
    whole = file.read_bytes()
    for seed in range(80):
        file.write_bytes(damaged(whole, seed))
        assert_shows(running, range(8))
        films = cache.decode(manifest, CHAIN)
        assert_shows(films, range(8))
        assert list(films.digests) == list(running.digests)


def test_a_damaged_entry_is_mended_once(tmp_path, monkeypatch):
    films = cache.decode(noisy_data(tmp_path, 8), CHAIN)
    line = films.pixels([3])[0, 30].tobytes()
    films.store.file.write_bytes(films.store.file.read_bytes().replace(line, line[::-1]))
    read = []
    monkeypatch.setattr(decoding, "read_image", lambda path: read.append(path) or read_image(path))
    assert_shows(films, range(8))
    assert_shows(films, range(8))
    assert read == [films.manifest.paths[3]]


def test_a_full_disk_is_an_error_and_what_was_stored_is_kept(tmp_path, monkeypatch):
    manifest = noisy_data(tmp_path, 128)
    with full_disk(500_000), pytest.raises(PleuraError, match="Is its disk full"):
        cache.decode(manifest, CHAIN)
    read = []
    monkeypatch.setattr(decoding, "read_image", lambda path: read.append(path) or read_image(path))
    assert_shows(cache.decode(manifest, CHAIN), range(128))
    assert len(read) == 64


def test_kill_9_while_decoding_loses_only_the_last_batch(tmp_path, monkeypatch):
    manifest = noisy_data(tmp_path, 192)
    killed(
        f"""{OTHER_RUN}
read, calls = decoding.read_image, iter(range(999))
cache.thread_map = map
decoding.read_image = lambda path: die() if next(calls) == 100 else read(path)
cache.decode(manifest, chain)""",
        tmp_path,
    )
    read = []
    monkeypatch.setattr(decoding, "read_image", lambda path: read.append(path) or read_image(path))
    assert_shows(cache.decode(manifest, CHAIN), range(192))
    assert len(read) == 128


def test_kill_9_in_the_middle_of_a_write_undoes_it(tmp_path):
    store, keys = Store(tmp_path / "store.sqlite"), [b"%d" % number for number in range(40)]
    store.put((key, key * 50_000) for key in keys)
    before = store.file.read_bytes()
    killed(
        """
import pathlib, sqlite3, sys
from pleura.datasets.store import Store
class Fatal(bytearray): pass
sqlite3.register_adapter(Fatal, die)
entries = [(b"%d" % number, b"new" * 100_000) for number in range(40)]
Store(pathlib.Path(sys.argv[1])).put([*entries, (b"last", Fatal())])""",
        store.file,
    )
    assert store.file.read_bytes() != before
    assert store.get([*keys, b"last"]) == [*(key * 50_000 for key in keys), None]


def test_runs_that_start_together_share_the_work(tmp_path):
    noisy_data(tmp_path, 400)
    code = f"""{OTHER_RUN}
import time, zlib
read, calls = decoding.read_image, []
decoding.read_image = lambda path: calls.append(time.sleep(0.005)) or read(path)
cache.IMAGES_A_BATCH = 4
print("ready", flush=True)
input()
films = cache.decode(manifest, chain)
print(len(calls), zlib.crc32(films.pixels(range(400))))"""
    runs = [start(code, tmp_path) for _ in range(3)]
    assert [run.stdout.readline() for run in runs] == ["ready\n"] * 3
    for run in runs:
        print(file=run.stdin, flush=True)
    calls, checksums = zip(*(map(int, run.communicate(timeout=120)[0].split()) for run in runs), strict=True)
    assert 400 <= sum(calls) < 600
    assert len(set(checksums)) == 1
    assert_shows(cache.decode(load_data(tmp_path), CHAIN), range(400))
