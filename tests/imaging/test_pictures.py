import subprocess
import sys

import cv2
import imagecodecs
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import tifffile
from imaging.made_files import FILM, FILM_12, assert_shows, assert_unreadable

from pleura.imaging import pictures
from pleura.imaging.reader import read, read_image

RGB = np.dstack([FILM] * 3)


@pytest.fixture(params=[True, False], ids=["few cores", "many cores"])
def _either_png_decoder(request, monkeypatch):
    monkeypatch.setattr(pictures, "FEW_CORES", request.param)


@pytest.mark.usefixtures("_either_png_decoder")
@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "P"])
def test_8_bit_png_is_read_exactly(tmp_path, mode):
    PIL.Image.fromarray(FILM).convert(mode).save(tmp_path / "film.png")
    image = read_image(tmp_path / "film.png")
    np.testing.assert_array_equal(image.pixels, FILM, strict=True)
    assert (image.modality, image.hu) == (None, None)


@pytest.mark.parametrize(
    ("kind", "mode", "options", "tolerance"),
    [
        *[("JPEG", mode, {"quality": 95}, 2) for mode in ("L", "RGB", "CMYK")],
        ("JPEG", "RGB", {"quality": 95, "progressive": True}, 2),
        ("JPEG", "RGB", {"quality": 95, "keep_rgb": True}, 2),
        ("JPEG", "L", {"quality": 95, "exif": b"Exif\0\0nonsense"}, 2),
        ("MPO", "RGB", {"quality": 95, "save_all": True, "append_images": [PIL.Image.new("RGB", (9, 9))]}, 2),
        *[("TIFF", mode, {}, 1) for mode in ("L", "LA", "RGB", "RGBA", "P", "CMYK", "YCbCr", "I", "F")],
        ("TIFF", "L", {"compression": "tiff_lzw"}, 0),
        ("TIFF", "RGB", {"compression": "jpeg", "quality": 95}, 2),
        ("TIFF", "YCbCr", {"compression": "jpeg", "quality": 95}, 2),
        *[("BMP", mode, {}, 0) for mode in ("L", "RGB", "RGBA", "P")],
        ("WEBP", "RGB", {"lossless": True}, 0),
        ("WEBP", "RGBA", {"quality": 95}, 3),
        ("GIF", "L", {}, 0),
    ],
)
def test_a_film_looks_the_same_in_every_format(tmp_path, kind, mode, options, tolerance):
    PIL.Image.fromarray(FILM).convert(mode).save(tmp_path / "film.png", kind, **options)  # a misleading name
    assert_shows(tmp_path / "film.png", tolerance=tolerance)


@pytest.mark.parametrize("ending", ["png", "tif"])
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize(("scale", "offset"), [(257, 0), (16, 0), (4, 0), (1, 0), (16, 32768)])
def test_16_bits_keep_their_depth(tmp_path, ending, channels, scale, offset):
    grey = FILM.astype(np.uint16) * scale + offset
    cv2.imwrite(tmp_path / f"film.{ending}", np.dstack([grey, grey, grey, grey * 0 + 65535][:channels]))
    np.testing.assert_allclose(read(tmp_path / f"film.{ending}").pixels, FILM * 257.0, atol=1)


def test_12_bit_jpeg(tmp_path):
    (tmp_path / "film.jpg").write_bytes(imagecodecs.jpeg8_encode(FILM_12, 95, bitspersample=12))
    assert_shows(tmp_path / "film.jpg")


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (~FILM, {"photometric": "miniswhite"}),
        (4095 - FILM_12, {"photometric": "miniswhite"}),
        (FILM_12, {"byteorder": ">", "bigtiff": True, "tile": (32, 32), "compression": "zlib"}),
        (FILM.astype(np.int16) - 100, {}),
        (np.stack([FILM] * 3), {"photometric": "rgb", "planarconfig": "separate"}),
    ],
)
def test_kinds_of_tiff(tmp_path, pixels, options):
    tifffile.imwrite(tmp_path / "film.tif", pixels, **options)
    assert_shows(tmp_path / "film.tif")


@pytest.mark.parametrize("kind", ["PNG", "BMP", "TIFF"])
def test_a_palette_is_looked_up(tmp_path, kind):
    greys = np.random.default_rng(0).permutation(256).astype(np.uint8)
    picture = PIL.Image.fromarray(np.argsort(greys).astype(np.uint8)[FILM])
    picture.putpalette(np.repeat(greys, 3).tobytes())
    picture.save(tmp_path / "film", kind)
    assert_shows(tmp_path / "film")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_agrees_with_pillow(tmp_path, kind, orientation):
    picture = PIL.Image.fromarray(FILM)
    picture.getexif()[pictures.ORIENTATION_TAG] = orientation
    options = {"JPEG": {"quality": 95}, "WEBP": {"lossless": True}}.get(kind, {})
    picture.save(tmp_path / "film", kind, exif=picture.getexif(), **options)
    assert_shows(tmp_path / "film", np.array(PIL.ImageOps.exif_transpose(picture)), tolerance=2)


@pytest.mark.usefixtures("_either_png_decoder")
@pytest.mark.parametrize("way", ["alpha", "colour key"])
def test_what_is_transparent_does_not_change_the_contrast(tmp_path, way):
    pale = FILM // 2 + 60
    hidden = np.pad(pale, 10, constant_values=255)
    if way == "alpha":
        PIL.Image.fromarray(np.dstack([hidden] * 3 + [np.pad(FILM | 255, 10)])).save(tmp_path / "film.png")
    else:
        PIL.Image.fromarray(hidden).save(tmp_path / "film.png", transparency=255)
    np.testing.assert_array_equal(read(tmp_path / "film.png").pixels, np.pad(pale, 10, constant_values=60))


@pytest.mark.parametrize("rows", [1, 40])
def test_a_label_far_brighter_than_a_12_bit_film_does_not_darken_it(rows):
    labelled, expected = FILM_12.copy(), FILM.copy()
    labelled[-rows:], expected[-rows:] = 65535, FILM[:-rows].max()
    assert_shows(labelled, expected)


@pytest.mark.parametrize("kind", ["TIFF", "GIF", "WEBP"])
def test_a_stack_is_not_taken_for_its_first_frame(tmp_path, kind):
    first, second = PIL.Image.fromarray(FILM), PIL.Image.fromarray(~FILM)
    first.save(tmp_path / "stack", kind, save_all=True, append_images=[second])
    assert_unreadable(tmp_path / "stack", "2 frames")


@pytest.mark.parametrize(
    "array",
    [
        FILM / 255,
        (FILM / 255).astype(np.float16),
        FILM.astype(np.float32) * 8 - 1024,
        FILM * 1e300,
        FILM.astype(np.int64) + 10**12,
        (FILM.astype(int) - 128).astype(np.int8),
        FILM_12.astype(">u2"),
        np.asfortranarray(FILM),
        FILM[..., None],
        FILM[None],
        RGB,
        RGB.transpose(2, 0, 1) / 255,
        np.dstack([RGB / 255, np.ones(FILM.shape)]),
        np.dstack([RGB, FILM * 0]),
    ],
)
def test_arrays_of_any_type_and_layout(array):
    before = array.copy()
    assert_shows(array)
    np.testing.assert_array_equal(array, before)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.where(FILM == 7, np.nan, FILM), "NaN"),
        (np.where(FILM == 7, np.inf, FILM), "infinite"),
        (np.zeros((0, 5)), "no pixels"),
        (np.zeros(5), "shape"),
        (np.zeros((9, 9, 9)), "shape"),
        (np.zeros((9, 9), complex), "complex"),
        (np.array([["a"]]), "not real numbers"),
    ],
)
def test_bad_arrays(array, cause):
    assert_unreadable(array, cause)


def test_a_png_needs_no_heavy_library(tmp_path):
    cv2.imwrite(tmp_path / "film.png", FILM)
    code = (
        "import sys; from pleura.imaging import discovery, reader;"
        "reader.read(*discovery.find_inputs(sys.argv[1:])); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).split()
    assert "cv2" in modules
    assert not {"pydicom", "PIL", "scipy", "nibabel", "nrrd", "tifffile"} & set(modules)


def test_real_pngs_agree_with_opencv(real_data):
    files = list((real_data / "nih-full-size").rglob("*.png"))
    assert files
    for file in files:
        np.testing.assert_array_equal(read(file).pixels, cv2.imread(file, cv2.IMREAD_GRAYSCALE))
