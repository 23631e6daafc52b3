import cv2
import pytest

from pleura.imaging.canvas import stretch
from pleura.imaging.reader import read_image


@pytest.fixture(scope="session")
def film(sample):
    """A real chest film of 8 bits, taller than wide."""
    return stretch(
        cv2.resize(read_image(sample("RG1_UNCR.dcm")).pixels, (920, 978), interpolation=cv2.INTER_AREA)
    )
