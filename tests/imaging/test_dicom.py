from pathlib import Path

import data_store
import highdicom
import imagecodecs
import numpy as np
import pydicom
import pytest
import SimpleITK
from imaging.made_files import (
    FILM,
    FILM_12,
    assert_shows,
    assert_unreadable,
    item,
    make_dicom,
    save_dicom,
    save_slice,
)
from pydicom import uid

from pleura.imaging.dicom_file import open_dicom, stored_frames
from pleura.imaging.reader import read, read_image

SAMPLES = {
    file.name: file
    for folder in (
        Path(data_store.__file__).parent / "data",
        Path(pydicom.__file__).parent / "data/test_files",
    )
    for file in folder.glob("*.dcm")
}
SIGNED = FILM_12.astype(np.int16) - 2048
PATTERNS = SIGNED.view(np.uint16) & 0xFFF
SCRAMBLE = np.random.default_rng(0).permutation(256).astype(np.uint16)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def lut(entries, first=0, bits=16, form="OW"):
    table = item()
    table.add_new("LUTDescriptor", "SS" if first < 0 else "US", [len(entries) % 65536, first, bits])
    table.add_new("LUTData", form, entries.tobytes() if form == "OW" else entries.tolist())
    return [table]


WAYS = {
    "8 bits": (FILM, {}),
    "12 bits": (FILM_12, {"BitsStored": 12}),
    "12 bits under an overlay": (FILM_12 | (FILM_12 & 16) << 10, {"BitsStored": 12}),
    "32 bits": (FILM.astype(np.uint32) << 20, {}),
    "signed": (SIGNED, {"BitsStored": 12}),
    "big-endian": (
        FILM_12.astype(">u2"),
        {"syntax": uid.ExplicitVRBigEndian, "WindowCenter": 2048, "WindowWidth": 4096},
    ),
    "implicit": (FILM_12, {"syntax": uid.ImplicitVRLittleEndian}),
    "deflated": (FILM_12, {"syntax": uid.DeflatedExplicitVRLittleEndian}),
    "MONOCHROME1": (4095 - FILM_12, {"PhotometricInterpretation": "MONOCHROME1"}),
    "INVERSE": (~FILM, {"PresentationLUTShape": "INVERSE"}),
    "both": (~FILM, {"PhotometricInterpretation": "MONOCHROME1", "PresentationLUTShape": "INVERSE"}),
    "negative slope": (4095 - FILM_12, {"RescaleSlope": -0.5, "RescaleIntercept": 100}),
    "window after rescale": (
        FILM,
        {"RescaleSlope": 2, "RescaleIntercept": -500, "WindowCenter": -244, "WindowWidth": 512},
    ),
    "several windows": (FILM_12, {"WindowCenter": [2048, 100], "WindowWidth": [4096, 10]}),
    "empty window": (FILM_12, {"WindowCenter": None, "WindowWidth": "", "RescaleSlope": None}),
    "window of no width": (FILM_12, {"WindowCenter": 100, "WindowWidth": 0}),
    "window beside the image": (FILM, {"WindowCenter": 2048, "WindowWidth": 1000}),
    "modality LUT": (SCRAMBLE[FILM], {"ModalityLUTSequence": lut(SCRAMBLE.argsort().astype("<u2"))}),
    "VOI LUT over a window": (
        SCRAMBLE[FILM] + 300,
        {"VOILUTSequence": lut(SCRAMBLE.argsort(), 300, form="US"), "WindowCenter": 400, "WindowWidth": 9},
    ),
    "VOI LUT of bytes": (FILM_12, {"VOILUTSequence": lut((np.arange(4096) // 16).astype("u1"), bits=8)}),
    "VOI LUT of full length": (~FILM_12, {"VOILUTSequence": lut(~np.arange(65536, dtype="<u2"))}),
    "signed VOI LUT": (SIGNED, {"VOILUTSequence": lut(np.arange(4096, dtype="<u2"), -2048)}),
    "empty VOI LUT": (FILM_12, {"VOILUTSequence": []}),
    "JPEG": (FILM, {"syntax": uid.JPEGBaseline8Bit, "stream": imagecodecs.jpeg8_encode(FILM, 100)}),
    "12-bit JPEG": (
        FILM_12,
        {
            "syntax": uid.JPEGExtended12Bit,
            "BitsStored": 12,
            "stream": imagecodecs.jpeg8_encode(FILM_12, 95, bitspersample=12),
        },
    ),
    "signed lossless JPEG": (
        SIGNED,
        {
            "syntax": uid.JPEGLosslessSV1,
            "BitsStored": 12,
            "stream": imagecodecs.jpeg8_encode(PATTERNS, lossless=True, bitspersample=12),
        },
    ),
    "signed JPEG-LS": (
        SIGNED,
        {"syntax": uid.JPEGLSLossless, "stream": imagecodecs.jpegls_encode(SIGNED.view(np.uint16))},
    ),
    "signed JPEG 2000": (
        SIGNED,
        {"syntax": uid.JPEG2000Lossless, "stream": imagecodecs.jpeg2k_encode(SIGNED, codecformat="j2k")},
    ),
    "HTJ2K": (
        FILM_12,
        {"syntax": uid.HTJ2KLossless, "stream": imagecodecs.htj2k_encode(FILM_12, reversible=True)},
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_film_looks_the_same_however_it_is_stored(tmp_path, way):
    pixels, elements = WAYS[way]
    assert_shows(save_dicom(tmp_path / "film", pixels, **elements), tolerance=2 if way == "JPEG" else 1)


def test_rle(tmp_path):
    dataset = make_dicom(FILM_12)
    dataset.compress(uid.RLELossless, encoding_plugin="pydicom")
    dataset.save_as(tmp_path / "film", enforce_file_format=True)
    assert_shows(tmp_path / "film")


@pytest.mark.parametrize("implicit", [True, False])
def test_no_preamble_and_no_file_header(tmp_path, implicit):
    dataset = make_dicom(FILM_12)
    del dataset.file_meta
    dataset.save_as(tmp_path / "film", implicit_vr=implicit)
    assert b"DICM" not in (tmp_path / "film").read_bytes()
    assert_shows(tmp_path / "film")


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize(("border", "limit"), [(0, None), (5500, None), (5200, 5100)])
def test_padding_is_black_and_leaves_the_contrast_alone(tmp_path, photometric, border, limit):
    film = 5000 - FILM_12 if photometric == "MONOCHROME1" else FILM_12 + 900
    dataset = make_dicom(np.pad(film, 9, constant_values=border), PhotometricInterpretation=photometric)
    dataset.add_new("PixelPaddingValue", "US", 5300 if limit else border)
    dataset.add_new("PixelPaddingRangeLimit", "US", limit)
    dataset.save_as(tmp_path / "film", enforce_file_format=True)
    assert_shows(tmp_path / "film", np.pad(FILM, 9))


def assert_agrees_with_highdicom(path):
    expected = highdicom.imread(path).get_frame(1, apply_voi_transform=None, apply_real_world_transform=False)
    pixels = read(path).pixels
    np.testing.assert_allclose(
        (pixels - pixels.min()) / np.ptp(pixels), (expected - expected.min()) / np.ptp(expected), atol=2e-3
    )


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
def test_windows_agree_with_highdicom(tmp_path, photometric, function):
    elements = {"WindowCenter": 900, "WindowWidth": 700, "RescaleSlope": 0.5, "RescaleIntercept": -20}
    path = save_dicom(
        tmp_path / "film", FILM_12, PhotometricInterpretation=photometric, VOILUTFunction=function, **elements
    )
    assert_agrees_with_highdicom(path)


@pytest.mark.parametrize("name", ["RG1_UNCR", "RG3_UNCR", "MR2_UNCR", "MR_small", "vlut_04"])
def test_samples_agree_with_highdicom(name):
    assert_agrees_with_highdicom(SAMPLES[f"{name}.dcm"])


def test_a_modality_lut_agrees_with_pydicom():
    dataset = pydicom.dcmread(SAMPLES["mlut_18.dcm"])
    expected = pydicom.pixels.apply_modality_lut(dataset.pixel_array, dataset)
    np.testing.assert_array_equal(read(SAMPLES["mlut_18.dcm"]).pixels, expected)


def assert_stored_values_agree_with_simpleitk(path, tolerance=0):
    dataset = open_dicom(path)
    stored = next(stored_frames(dataset)).astype(int)
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        stored = 2**dataset.BitsStored - 1 - stored
    expected = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path, imageIO="GDCMImageIO"))[0]
    assert np.abs(stored + int(dataset.get("RescaleIntercept", 0)) - expected).max() <= tolerance


@pytest.mark.parametrize(
    "name",
    [
        "JPEG-LL",
        "JPGExtended",
        "JPEG2000",
        "693_J2KR",
        "MR_small_jpeg_ls_lossless",
        "MR_small_RLE",
        "MR_small_bigendian",
        "JPGLosslessP14SV1_1s_1f_8b",
        "SC_rgb_jpeg_gdcm",
        "US1_J2KR",
        "color-pl",
    ],
)
def test_decoding_agrees_with_simpleitk(name):
    assert_stored_values_agree_with_simpleitk(SAMPLES[f"{name}.dcm"], tolerance=int(name == "JPGExtended"))


def test_real_films_agree_with_simpleitk(real_data):
    films = [file for file in (real_data / "dicom").iterdir() if file.suffix != ".csv"]
    assert len(films) == 8
    for film in films:
        assert_stored_values_agree_with_simpleitk(film, tolerance=1)
        assert read(film).modality == "xray"


@pytest.mark.parametrize(
    ("name", "modality"),
    [
        ("RG1_UNCR", "xray"),
        ("CT_small", "ct"),
        ("MR_small", "mr"),
        ("OBXXXX1A", "ultrasound"),
        ("JPEG-LL", "other"),
        ("OT-PAL-8-face", None),
    ],
)
def test_modality(name, modality):
    image = read_image(SAMPLES[f"{name}.dcm"])
    assert image.modality == modality
    assert (image.hu is not None) == (modality == "ct")


def test_view_and_spacing(tmp_path):
    image = read(save_dicom(tmp_path / "film", FILM, ViewPosition="AP", ImagerPixelSpacing=[0.1, 0.2]))
    assert (image.view, image.spacing, image.width, image.height) == ("AP", (0.1, 0.2), 120, 150)


def test_a_ct_slice_gets_the_lung_window_whatever_its_own(tmp_path):
    hu = np.array([[-1024, -850, 150, 2000]])
    image = read(save_slice(tmp_path / "slice", hu, (0, 0, 0), WindowCenter=40, WindowWidth=80))
    assert image.hu.tolist() == hu.tolist()
    assert image.pixels.tolist() == [[55, 85, 255, 255]]


def test_ct_padding_is_air(tmp_path):
    dataset = make_dicom(np.array([[-2000, 24, 1024]], np.int16), Modality="CT", RescaleIntercept=-1024)
    dataset.add_new("PixelPaddingValue", "US", 65536 - 2000)
    dataset.save_as(tmp_path / "slice", enforce_file_format=True)
    assert read(tmp_path / "slice").hu.tolist() == [[-1024, -1000, 0]]


@pytest.mark.parametrize("pixels", [FILM, FILM_12])
def test_a_ct_slice_that_was_saved_windowed_has_no_hu(tmp_path, pixels):
    image = read(save_dicom(tmp_path / "slice", pixels, Modality="CT"))
    assert (image.modality, image.hu) == ("ct", None)
    assert_shows(image)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("test-SR", "without pixels .*SR"), ("MR_truncated", "truncated"), ("emri_small", "10 frames")],
)
def test_samples_that_are_no_image(name, cause):
    assert_unreadable(SAMPLES[f"{name}.dcm"], cause)
