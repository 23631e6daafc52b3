import numpy as np
import pytest

from pleura.imaging.image import Image
from pleura.studies.damage import damaged


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
def test_strengths_are_shares_of_the_grey_range(kind):
    white = np.iinfo(kind).max
    grey = Image(np.full((200, 300), white // 2, kind))
    assert damaged(grey, "gaussian", 0.1, 0).pixels.std() / white == pytest.approx(0.1, rel=0.02)
    specked = damaged(grey, "salt-and-pepper", 0.2, 0).pixels
    assert [(specked == 0).mean(), (specked == white).mean()] == pytest.approx([0.1, 0.1], abs=0.005)
    assert specked.dtype == kind
    assert np.array_equal(specked, damaged(grey, "salt-and-pepper", 0.2, 0).pixels)


def test_contrast_rotation_and_jpeg():
    image = Image(np.random.default_rng(0).integers(100, 140, (64, 64), np.uint8))
    assert damaged(image, "contrast", 2, 0).pixels.std() == pytest.approx(2 * image.pixels.std(), rel=0.01)
    assert np.array_equal(damaged(image, "rotation", 180, 0).pixels, image.pixels[::-1, ::-1])
    mild, harsh = (
        np.std(damaged(image, "jpeg", quality, 0).pixels * 1.0 - image.pixels) for quality in (95, 5)
    )
    assert 0 < mild < harsh / 3


def test_a_ct_slice_keeps_its_units_and_what_lies_beyond_the_window():
    bone = Image.from_hu(np.full((100, 100), 900, np.int16), (0.7, 0.7))
    noisy = damaged(bone, "gaussian", 0.02, 0)
    assert [noisy.hu.mean(), noisy.hu.std()] == pytest.approx([900, 30], abs=1)
    assert (noisy.spacing, noisy.modality) == ((0.7, 0.7), "ct")
    assert damaged(bone, "jpeg", 50, 0).hu == pytest.approx(bone.hu, abs=6)
