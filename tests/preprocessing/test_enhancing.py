import cv2
import numpy as np
import pytest
from skimage.restoration import denoise_tv_chambolle

from pleura.imaging.image import Image
from pleura.inference.guard import Pose
from pleura.preprocessing.chain import Preprocessing
from pleura.preprocessing.colours import palette
from pleura.preprocessing.settings import PUBLISHED


def denoised(pixels, weight):
    return np.rint(denoise_tv_chambolle(pixels, weight=weight) * 255).astype(np.uint8)


def equalised(pixels, clip):
    lab = cv2.cvtColor(cv2.merge([pixels] * 3), cv2.COLOR_RGB2LAB)
    lab[..., 0] = cv2.createCLAHE(clip, (8, 8)).apply(lab[..., 0])
    return cv2.cvtColor(lab, cv2.COLOR_LAB2RGB)


@pytest.mark.parametrize(("denoise", "clahe"), [(0.1, 0), (0.01, 0), (1, 0), (0, 3), (0, 40), (0.1, 3)])
@pytest.mark.parametrize("noise", [False, True])
def test_pixels_are_those_of_the_libraries_and_padding_stays_black(film, denoise, clahe, noise):
    pixels = np.random.default_rng(0).integers(256, size=(224, 120), dtype=np.uint8) if noise else film
    chain = Preprocessing(denoise=denoise, clahe=clahe)
    canvas = chain(Image(pixels))
    before = canvas.pixels.copy()
    expected = denoised(canvas.film, denoise) if denoise else canvas.film
    expected = equalised(expected, clahe) if clahe else expected[..., None]
    padding = (224 - canvas.film.shape[1]) // 2

    enhanced = chain.enhance(canvas)

    assert abs(enhanced[:, padding:-padding, None].astype(int) - expected).max() <= 2
    assert not enhanced[:, :padding].any()
    assert not enhanced[:, -padding:].any()
    assert np.array_equal(canvas.pixels, before)


def test_a_film_that_was_put_right_is_enhanced_like_an_upright_one(film):
    chain, pose = Preprocessing(denoise=0.1, clahe=3), Pose(negative=True, turns=1)
    upright = chain.enhance(chain(Image(film)))
    put_right = chain.enhance(pose.undo(chain(Image(pose.apply(film).copy()))))
    assert abs(upright.astype(int) - put_right).mean() < 0.5


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (3000, 9), (50, 50)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_slivers_and_blanks_go_through(shape, dtype):
    noise = np.random.default_rng(0).integers(np.iinfo(dtype).max, size=shape, dtype=dtype)
    assert PUBLISHED.enhance(PUBLISHED(Image(noise))).shape == (224, 224)
    assert np.ptp(PUBLISHED(Image(np.full_like(noise, 9))).pixels) == 0


def test_green_fire_blue_runs_from_black_through_blue_and_green_to_white():
    colours = palette("green-fire-blue").astype(int)
    assert colours[0].max() < 5
    assert colours[60].argmax() == 2
    assert colours[150].argmax() == 1
    assert colours[255].min() > 245
