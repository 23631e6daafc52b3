import struct
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import cv2
import imagecodecs
import pytest
import SimpleITK
import tifffile
from imaging.made_files import FILM, FILM_12, SCAN, assert_unreadable, save_dicom
from pydicom import uid

from pleura.imaging import dicom_file, pictures
from pleura.imaging.reader import read

STREAMS = {
    "jpeg.dcm": (uid.JPEGExtended12Bit, imagecodecs.jpeg8_encode(FILM_12, 90, bitspersample=12)),
    "lossless.dcm": (uid.JPEGLosslessSV1, imagecodecs.jpeg8_encode(FILM_12, lossless=True, bitspersample=12)),
    "ls.dcm": (uid.JPEGLSLossless, imagecodecs.jpegls_encode(FILM_12)),
    "2000.dcm": (uid.JPEG2000Lossless, imagecodecs.jpeg2k_encode(FILM_12, codecformat="j2k")),
}
PICTURES = ["a.png", "a.jpg", "a.tif", "a.bmp", "a.webp"]
SCANS = ["a.nii", "a.nii.gz", "a.nrrd", "a.mha"]
NAMES = [*PICTURES, "16.png", "a.dcm", *STREAMS, *SCANS]

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::PIL.Image.DecompressionBombWarning")


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """A folder with one sound file of each kind."""
    folder = tmp_path_factory.mktemp("sound")
    for name in PICTURES:
        cv2.imwrite(folder / name, FILM)
    cv2.imwrite(folder / "16.png", FILM_12)
    save_dicom(folder / "a.dcm", FILM_12)
    for name, (syntax, stream) in STREAMS.items():
        save_dicom(folder / name, FILM_12, syntax=syntax, stream=stream, BitsStored=12)
    for name in SCANS:
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(SCAN), folder / name, useCompression=True)
    return folder


def test_missing_empty_and_foreign_files(tmp_path):
    assert_unreadable(tmp_path / "a.png", "no such file")
    (tmp_path / "a.png").touch()
    assert_unreadable(tmp_path / "a.png", "empty")
    (tmp_path / "a.png").write_text("<html>Not found</html>")
    assert_unreadable(tmp_path / "a.png", "not an image")
    assert_unreadable(tmp_path, "no CT series")


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("share", [0.3, 0.6, 0.98])
def test_truncated_files(sound, tmp_path, name, share):
    data = (sound / name).read_bytes()
    (tmp_path / name).write_bytes(data[: int(len(data) * share)])
    assert_unreadable(tmp_path / name, "truncated")


@pytest.mark.parametrize("name", ["a.png", "a.jpg", *STREAMS, "a.nii.gz", "a.nrrd", "a.mha"])
def test_downloads_that_end_in_zeros(sound, tmp_path, name):
    data = (sound / name).read_bytes()
    (tmp_path / name).write_bytes(data[: len(data) * 3 // 4].ljust(len(data), b"\0"))
    assert_unreadable(tmp_path / name, "truncated|damaged")


@pytest.mark.parametrize("name", STREAMS)
def test_a_truncated_stream_in_a_whole_dicom_file(tmp_path, name):
    syntax, stream = STREAMS[name]
    assert_unreadable(save_dicom(tmp_path / name, FILM_12, syntax=syntax, stream=stream[:-500]), "truncated")


@pytest.mark.parametrize("few_cores", [True, False])
def test_a_flipped_bit_in_a_png(sound, tmp_path, monkeypatch, few_cores):
    monkeypatch.setattr(pictures, "FEW_CORES", few_cores)
    data = bytearray((sound / "a.png").read_bytes())
    data[len(data) // 2] ^= 1
    (tmp_path / "a.png").write_bytes(data)
    assert_unreadable(tmp_path / "a.png", "damaged")


def with_size(data, offset, layout, *sizes):
    data = bytearray(data)
    struct.pack_into(layout, data, offset, *sizes)
    return data


def test_oversized_files_are_refused_from_their_headers(sound, tmp_path):
    png, jpeg, bmp, nifti = ((sound / name).read_bytes() for name in ("a.png", "a.jpg", "a.bmp", "a.nii"))
    huge = {
        "png": with_size(png, 16, ">II", 30_000, 30_000),
        "jpg": with_size(jpeg, jpeg.index(b"\xff\xc0") + 5, ">HH", 30_000, 30_000),
        "bmp": with_size(bmp, 18, "<II", 30_000, 30_000),
        "small bmp": with_size(bmp, 18, "<II", 10_000, 10_000),
        "nii": with_size(nifti, 42, "<HHH", 2000, 2000, 2000),
    }
    for name, data in huge.items():
        (tmp_path / name).write_bytes(data)
    tifffile.imwrite(tmp_path / "tif", shape=(10_000, 10_000), dtype="u1")
    save_dicom(tmp_path / "dcm", FILM, Rows=30_000, Columns=30_000)
    save_dicom(tmp_path / "frames", FILM, NumberOfFrames=10**6)
    with (tmp_path / "long").open("wb") as file:
        file.write(png)
        file.truncate(2**30)
    tracemalloc.start()
    for file in tmp_path.iterdir():
        assert_unreadable(file, "too large")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_larger_than_its_dicom_header_says(tmp_path, name):
    syntax, stream = STREAMS[name]
    assert_unreadable(save_dicom(tmp_path / name, FILM_12[:9], syntax=syntax, stream=stream), "damaged")


def test_deflated_dicom_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(dicom_file, "MAX_DEFLATED_BYTES", 10_000)
    assert_unreadable(
        save_dicom(tmp_path / "a", FILM, syntax=uid.DeflatedExplicitVRLittleEndian), "too large"
    )


DAMAGE = """
import pathlib, random, sys
from pleura.imaging.reader import UnreadableError, read

random.seed(0)
sound, damaged, errors = pathlib.Path(sys.argv[1]), pathlib.Path(sys.argv[2]), 0
for file in sorted(sound.iterdir()):
    for _ in range(int(sys.argv[3])):
        data = bytearray(file.read_bytes())
        for _ in range(3):
            data[random.randrange(min(len(data), random.choice([100, 700, 10**6])))] = random.randrange(256)
        damaged.write_bytes(data)
        try:
            read(damaged)
        except UnreadableError:
            errors += 1
print(errors)
"""


def test_damaged_files_neither_print_nor_end_the_process(sound, tmp_path):
    command = [sys.executable, "-c", DAMAGE, sound, tmp_path / "damaged", "30"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert int(result.stdout) > 100


def test_many_threads_read_the_same_as_one(sound):
    def values(name):
        result = read(sound / name)
        return (result.hu if name in SCANS else result.pixels).tobytes()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(values, NAMES * 8)) == list(map(values, NAMES)) * 8
