import numpy as np
import pytest

from pleura.imaging.image import Image
from pleura.preprocessing.chain import Preprocessing

WIDE = np.tile(np.arange(64, 192, dtype=np.uint8), (64, 1))


def test_cropping_takes_the_middle_square_and_can_keep_its_grey_values():
    chain = Preprocessing(size=64, fit="crop", stretch=False)
    for pixels in (WIDE, WIDE.astype(np.uint16) * 257):
        assert np.array_equal(chain(Image(pixels)).film, WIDE[:, 32:96])
    assert chain.field_of_view(128, 64, 2) == (32, 0, 64, 64)


def test_squashing_fills_the_square_with_the_whole_image():
    chain = Preprocessing(size=32, margin=16, fit="squash")
    canvas = chain(Image(WIDE))
    assert canvas.film.shape == (64, 64)
    assert np.abs(canvas.film - np.linspace(0, 255, 64)).max() < 3
    assert chain.field_of_view(128, 64, canvas.aspect) == (32, 16, 64, 32)


@pytest.mark.parametrize("change", [{"fit": "crop"}, {"fit": "squash"}, {"stretch": False}])
def test_each_way_has_a_cache_key_of_its_own(change):
    assert str(Preprocessing(**change)) != str(Preprocessing())
