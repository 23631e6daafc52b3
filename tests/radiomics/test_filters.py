import numpy as np
import pytest
from scipy import ndimage, signal

from pleura.errors import PleuraError
from pleura.radiomics.filters import FILTERS, compare_filters, denoise

RAMP = np.add.outer(np.arange(40), np.arange(50) * 0.37).astype(np.float32) + 50


def salted(share):
    draw = np.random.default_rng(0).random(RAMP.shape)
    return np.where(draw < share / 2, 0, np.where(draw < share, 255, RAMP)).astype(np.float32)


def adaptive_median_at(values, row, column):
    for reach in (1, 2, 3):
        window = np.pad(values, reach, "edge")[row : row + 2 * reach + 1, column : column + 2 * reach + 1]
        if window.min() < np.median(window) < window.max():
            return (
                values[row, column]
                if window.min() < values[row, column] < window.max()
                else np.median(window)
            )
    return np.median(window)


def test_median_is_scipys():
    assert np.array_equal(
        denoise(salted(0.2), "median"), ndimage.median_filter(salted(0.2), 3, mode="nearest")
    )


def test_adaptive_median_follows_its_definition():
    noisy = salted(0.75)[:24, :24]
    expected = [adaptive_median_at(noisy, *place) for place in np.ndindex(noisy.shape)]
    assert np.array_equal(denoise(noisy, "adaptive-median").ravel(), expected)


def test_adaptive_median_clears_dense_impulses_that_the_median_leaves():
    errors = {
        kind: np.abs(denoise(salted(0.5), kind) - RAMP).mean() for kind in ("median", "adaptive-median")
    }
    assert errors["adaptive-median"] < errors["median"] / 5


def test_wiener_is_scipys_given_the_mean_local_variance():
    noisy = np.random.default_rng(0).normal(RAMP - 1000, 20).astype(np.float32)
    noise = ndimage.generic_filter(noisy.astype(float), np.var, 3, mode="nearest").mean()
    expected = signal.wiener(np.pad(noisy.astype(float), 1, "edge"), 3, noise)[1:-1, 1:-1]
    assert denoise(noisy, "wiener") == pytest.approx(expected, abs=1e-3)
    both = denoise(denoise(noisy, "adaptive-median"), "wiener")
    assert np.array_equal(denoise(noisy, "adaptive-median+wiener"), both)


@pytest.mark.parametrize("kind", FILTERS)
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (12, 9)])
def test_a_flat_image_stays_as_it_is(kind, shape):
    filtered = denoise(np.full(shape, -700, np.int16), kind)
    assert filtered.dtype == np.float32
    assert np.array_equal(filtered, np.full(shape, -700))


def test_indices_follow_their_formulas_in_any_unit():
    image = salted(0.2) / 255
    filtered = denoise(image, "median")
    scores = compare_filters([image * 1400 - 1000, np.zeros((5, 5))])
    ssi = filtered.std() / filtered.mean() * image.mean() / image.std()
    smpi = (1 + abs(image.mean() - filtered.mean())) * filtered.std() / image.std()
    assert scores["median"] == pytest.approx({"ssi": ssi, "smpi": smpi}, rel=1e-4)
    assert scores["none"] == pytest.approx({"ssi": 1, "smpi": 1})


def test_an_unknown_filter_is_refused():
    with pytest.raises(PleuraError, match="no filter 'gauss'"):
        denoise(RAMP, "gauss")
