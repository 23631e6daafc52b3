import hashlib

import cv2
import numpy as np
import pytest
from PIL import Image as Picture
from PIL import ImageDraw, ImageFont

from pleura.imaging.image import Image
from pleura.imaging.reader import read_image
from pleura.inference.guard import POSES
from pleura.parallel import thread_map
from pleura.preprocessing.chain import Preprocessing
from pleura.preprocessing.settings import PUBLISHED
from pleura.preprocessing.text import DETECTOR, covered, erase, find_text

CLEANING = Preprocessing(remove_text=True)


def lettered(film, text="PORTABLE AP", place=(40, 30), shade=255):
    picture = Picture.fromarray(film)
    ImageDraw.Draw(picture).text(place, text, shade, ImageFont.load_default(44))
    return np.array(picture)


def is_removed(clean, marked):
    """All of the text is painted over, and the filling is much nearer to what lay under it."""
    ink, text = clean != marked, find_text(marked)
    before, after = (abs(each.astype(int) - clean)[ink].sum() for each in (marked, erase(marked, text)))
    return covered(text, marked.shape)[ink].mean() > 0.98 and after < before / 3


@pytest.mark.parametrize("pose", POSES, ids=repr)
@pytest.mark.parametrize("step", [1, -1])
def test_text_goes_in_every_pose(film, pose, step):
    assert is_removed(*(pose.apply(each)[:, ::step].copy() for each in (film, lettered(film))))


@pytest.mark.parametrize(
    ("text", "place", "shade"),
    [("R", (30, 90), 255), ("DOE^JANE 1961", (330, 900), 0), ("SUPINE", (150, 420), 255)],
)
def test_markers_dark_text_and_clear_text_over_a_lung_go(film, text, place, shade):
    assert is_removed(film, lettered(film, text, place, shade))


def test_only_the_text_and_its_fringe_change(film):
    marked = lettered(film)
    changed = erase(marked, find_text(marked)) != marked
    assert changed[30:90, 40:330].mean() > 0.3
    assert not changed[110:, :700].any()


@pytest.mark.parametrize("radius", [4, 10, 25])
def test_nodules_stay(film, radius):
    nodules = np.zeros_like(film)
    for middle in [(250, 300), (120, 600), (680, 250), (780, 520)]:
        cv2.circle(nodules, middle, radius, 90, -1)
    pixels = cv2.add(film, cv2.GaussianBlur(nodules, (0, 0), 1.5))
    assert not covered(find_text(pixels), film.shape)[nodules > 0].any()


def test_a_white_marker_does_not_set_the_range(film):
    dim = film.astype(np.uint16) * 64
    marked = np.where(lettered(np.zeros_like(film)) > 127, np.uint16(65535), dim)
    assert Preprocessing()(Image(marked)).film[60:].max() < 80
    assert CLEANING(Image(marked)).film[60:].max() > 200


def test_bit_depth_and_size_hardly_matter(film):
    marked = lettered(film)
    expected = CLEANING(Image(marked)).pixels.astype(int)
    deep = marked.astype(np.uint16) * 257
    for pixels in (deep, cv2.resize(deep, None, fx=3.5, fy=3.5)):
        assert abs(CLEANING(Image(pixels)).pixels - expected).mean() < 0.7


def test_threads_agree(film):
    images = [Image(lettered(film, place=(40 * n, 30))) for n in range(8)]

    def run(image):
        return PUBLISHED.enhance(PUBLISHED(image))

    assert np.array_equal(list(thread_map(run, images, 4)), [run(image) for image in images])


def test_a_ct_series_is_untouched(real_data):
    for file in sorted((real_data / "ct-series").rglob("*.dcm"))[::4]:
        assert not find_text(read_image(file).pixels)[20:-20, 12:-12].any()


def test_stored_models_get_the_chain_that_they_were_trained_with(film):
    """If this fails, add a new detector or step beside the old one; do not change these values."""
    assert hashlib.sha256(DETECTOR.read_bytes()).hexdigest()[:16] == "550bfd577011e7f2"
    marked = film.copy()
    marked[40:100, 60:72] = marked[88:100, 60:100] = 255  # an L
    assert np.count_nonzero(find_text(marked)) == pytest.approx(43, abs=2)
    pixels = PUBLISHED.enhance(PUBLISHED(Image(marked)))
    expected = [84, 198, 119, 36, 195, 73, 106, 204, 241, 172, 231, 230, 247, 235, 229, 207]
    assert pixels[16::64, 22::60].ravel() == pytest.approx(expected, abs=2)
