import csv
import json
import re
from dataclasses import asdict

import numpy as np
import pytest
from skimage import feature, measure

from pleura.errors import PleuraError
from pleura.radiomics.features import FeatureSettings, extract

INTENSITY = {
    "Q4LE": "mean", "ECT3": "variance", "KE2A": "skewness", "IPH6": "kurtosis", "Y12H": "median",
    "1GSF": "minimum", "QG58": "percentile_10", "8DWT": "percentile_90", "84IY": "maximum",
    "SALO": "interquartile_range", "2OJQ": "range", "4FUA": "mean_absolute_deviation",
    "1128": "robust_mean_absolute_deviation", "N72L": "median_absolute_deviation",
    "7TET": "coefficient_of_variation", "9S40": "quartile_coefficient_of_dispersion", "N8CA": "energy",
    "5ZWQ": "root_mean_square", "TLU2": "entropy", "BJ5W": "uniformity",
}  # fmt: skip
SHAPE = {
    "YEKZ": "volume", "RNU0": "mesh_volume", "C0JK": "surface_area", "2PR5": "surface_to_volume_ratio",
    "QCFX": "sphericity", "L0JK": "maximum_diameter", "TDIC": "major_axis_length",
    "P9VJ": "minor_axis_length", "7J51": "least_axis_length", "Q3CK": "elongation", "N17B": "flatness",
    "R3ER": "solidity",
}  # fmt: skip
TEXTURES = {
    "Grey level co-occurrence based features": "glcm",
    "Grey level run length based features": "glrlm",
}
NOISE = np.random.default_rng(0).normal(-300, 200, (6, 20, 24))


def everywhere(values):
    return np.ones(np.shape(values), bool)


@pytest.mark.parametrize("aggregation", ["2d", "3d"])
def test_the_ibsi_phantom_gives_the_published_values_to_every_digit(real_data, aggregation):
    voxels = np.loadtxt(real_data / "ibsi-phantom/voxels.csv", int, delimiter=",", skiprows=1)
    values, mask = voxels[:, 3:].T.reshape(2, 4, 4, 5)
    found = extract(values, mask, (2, 2, 2), FeatureSettings(aggregation=aggregation))
    published = {}
    for row in csv.DictReader(
        (real_data / "ibsi-phantom/reference_values.csv").read_text("utf-8").splitlines()
    ):
        code = row["ibsi_code"]
        if row["family"] in TEXTURES and row["aggregation"] == f"{aggregation.upper()}, averaged":
            name = re.sub("[ -]", "_", row["feature"].lower())
            published[f"{TEXTURES[row['family']]}_{name}"] = float(row["value"])
        elif code in INTENSITY | SHAPE:
            name = f"shape_{SHAPE[code]}" if code in SHAPE else f"firstorder_{INTENSITY[code]}"
            published[name] = float(row["value"])
    assert len(published) == 20 + 12 + 25 + 16
    assert {name: float(f"{found[name]:.3g}") for name in published} == published


def test_glcm_is_scikit_images():
    levels = np.random.default_rng(0).integers(0, 8, (30, 40)).astype(np.uint8)
    matrix = feature.graycomatrix(levels, [1], np.arange(4) * np.pi / 4, 8, symmetric=True, normed=True)
    found = extract(levels, everywhere(levels))
    names = {"homogeneity": "inverse_difference_moment", "ASM": "angular_second_moment"}
    for name in ("contrast", "dissimilarity", "correlation", *names):
        assert found[f"glcm_{names.get(name, name)}"] == pytest.approx(
            feature.graycoprops(matrix, name).mean()
        )


def test_runs_stop_at_the_masks_edge():
    values, mask = np.array([[1, 1, 1, 1, 1, 2, 2]]), np.array([[1, 1, 1, 0, 1, 1, 1]])
    found = extract(values, mask)  # runs of 3, 1 and 2 along the row; six of 1 in each other direction
    assert found["glrlm_long_runs_emphasis"] == pytest.approx((14 / 3 + 3) / 4)
    assert found["glrlm_run_percentage"] == pytest.approx((3 / 6 + 3) / 4)
    assert found["glcm_contrast"] == pytest.approx(1 / 4)


def test_hog_is_scikit_images():
    image = NOISE[0] + np.arange(24) * 150
    expected = feature.hog(image, 9, (10, 12), (2, 2), "L2-Hys")
    found = extract(image, everywhere(image), None, FeatureSettings(families=("hog",)))
    assert list(found.values()) == pytest.approx(expected, abs=1e-6)


def test_an_ellipse_is_measured_in_millimetres():
    rows, columns = np.ogrid[-40:41, -90:91]
    mask = (rows * 0.5 / 10) ** 2 + (columns * 0.25 / 20) ** 2 < 1
    found = extract(np.zeros(mask.shape), mask, (0.5, 0.25))
    expected = {"area": 200 * np.pi, "maximum_diameter": 40, "major_axis_length": 40, "elongation": 0.5}
    assert {name: found[f"shape_{name}"] for name in expected} == pytest.approx(expected, rel=0.015)
    outline = measure.find_contours(mask, 0.5)[0] * (0.5, 0.25)
    assert found["shape_perimeter"] == pytest.approx(np.linalg.norm(np.diff(outline, axis=0), axis=1).sum())
    assert found["shape_mesh_area"] == pytest.approx(found["shape_area"] - 0.5 * 0.125)


def test_a_ball_on_thick_slices_is_round():
    z, y, x = np.ogrid[-12:13, -30:31, -30:31]
    mask = (2 * z) ** 2 + (0.7 * y) ** 2 + (0.7 * x) ** 2 < 20**2
    found = extract(np.zeros(mask.shape), mask, (2, 0.7, 0.7))
    expected = {"mesh_volume": 4 / 3 * np.pi * 20**3, "equivalent_diameter": 40, "flatness": 1}
    assert {name: found[f"shape_{name}"] for name in expected} == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("aggregation", ["2d", "3d"])
@pytest.mark.parametrize("values", [NOISE, NOISE[0], np.zeros((6, 20, 24)), np.full((20, 24), 0.1)])
def test_every_region_gives_the_same_finite_features(values, aggregation):
    settings = FeatureSettings(aggregation=aggregation)
    names = list(extract(values, everywhere(values), None, settings))
    for places in ([0], [-1], [0, 1], [0, -1], [0, 25], range(0, 480, 24), range(0, values.size, 7)):
        mask = np.zeros(values.shape, bool)
        mask.flat[list(places)] = True
        found = extract(values, mask, None, settings)
        assert list(found) == names
        assert np.isfinite(list(found.values())).all()


def test_the_conventions_for_one_pixel():
    found = extract(NOISE[0], NOISE[0] == NOISE[0].max(), (2, 3))
    expected = {"shape_area": 6, "shape_elongation": 1, "glcm_correlation": 1, "glrlm_run_percentage": 1}
    expected |= dict.fromkeys(("firstorder_kurtosis", "glcm_contrast", "glcm_information_correlation_1"), 0)
    assert {name: found[name] for name in expected} == expected


def test_a_region_reads_the_same_wherever_it_lies():
    mask = np.pad(NOISE[0, 1:-1, 1:-1] > -400, 1)
    moved = extract(np.pad(NOISE[0], (7, 2), constant_values=np.nan), np.pad(mask, (7, 2)))
    assert moved == pytest.approx(extract(NOISE[0], mask))


@pytest.mark.parametrize(
    ("settings", "levels"),
    [
        ({"bin_count": 4}, [1, 1, 2, 4]),
        ({"bin_count": 200}, [1, 25, 26, 101]),
        ({"bin_width": 25}, [1, 1, 2, 5]),
        ({"bin_width": 25, "bin_start": -100}, [4, 5, 5, 8]),
        ({"bin_width": 25, "bin_start": 60}, [1, 1, 1, 2]),
    ],
)
def test_grey_levels(settings, levels):
    values = np.array([[-10, 14, 15, 90]])
    found = extract(values, everywhere(values), None, FeatureSettings(**settings))
    assert found["glcm_joint_average"] == pytest.approx(np.average(levels, weights=[1, 2, 2, 1]))


def test_a_filter_comes_first():
    spike = np.pad([[900.0]], 4)
    assert (
        extract(spike, everywhere(spike), None, FeatureSettings(filter="median"))["firstorder_maximum"] == 0
    )


def test_settings_pass_through_json():
    settings = FeatureSettings.configured({"bin_width": "25", "families": "glcm,shape", "aggregation": "3D"})
    assert (settings.bin_width, settings.families, settings.aggregation) == (25, ("glcm", "shape"), "3d")
    assert FeatureSettings(**json.loads(json.dumps(asdict(settings)))) == settings


@pytest.mark.parametrize(
    "text",
    ["bins=3", "bin_count=1", "bin_count=2.5", "bin_width=nan", "bin_start=0", "filter=x", "families="],
)
def test_a_wrong_setting_is_named(text):
    key, value = text.split("=")
    with pytest.raises(PleuraError, match=key):
        FeatureSettings.configured({key: value})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((NOISE, NOISE > 1e9), "empty"),
        ((NOISE, NOISE[0] > 0), "one shape"),
        ((NOISE, NOISE > 0, (1, 1)), "spacing"),
        ((NOISE * np.nan, NOISE > 0), "NaN"),
        ((NOISE, NOISE > 0, None, FeatureSettings(bin_width=0.001)), "grey levels"),
    ],
)
def test_bad_input_is_refused(arguments, cause):
    with pytest.raises(PleuraError, match=cause):
        extract(*arguments)


def test_spacing_follows_the_arrays_axes_or_is_one_number():
    mask = np.pad(np.ones((1, 10), bool), 1)
    values = mask * 5.0
    assert extract(values, mask, 0.7) == extract(values, mask, (0.7, 0.7))
    assert extract(values, mask, 0.7)["shape_area"] == pytest.approx(4.9)
    assert extract(values, mask, (1, 3))["shape_maximum_diameter"] == pytest.approx(30)
