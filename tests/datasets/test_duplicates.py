import cv2
import numpy as np
import pytest
from made_scans import X, Y, chest, film, films_of, grey, saved, scan

from pleura.datasets.cache import decode
from pleura.datasets.checks.duplicates import find_duplicates
from pleura.datasets.checks.nearest import leaves
from pleura.datasets.loading import load_data
from pleura.datasets.splits import leak_groups
from pleura.preprocessing.chain import Preprocessing

CHANGES = [
    lambda image: image,
    lambda image: cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 30])[1], 0),
    lambda image: cv2.resize(image, (128, 128), interpolation=cv2.INTER_AREA),
    lambda image: cv2.resize(image, (400, 300)),
    lambda image: image[12:-3, 2:-11],
    lambda image: cv2.resize(image[10:-10, 10:-10], image.shape),
    lambda image: grey(image * 1.3 + 15),
    lambda image: grey(255 * (image / 255) ** 1.6),
]


def lists(groups):
    return [rows.tolist() for rows in groups]


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Forty films, then a changed copy of each of the first."""
    copies = [change(film(seed)) for seed, change in enumerate(CHANGES)]
    return saved(tmp_path_factory.mktemp("planted"), [*map(film, range(40)), *copies])


@pytest.mark.parametrize("size", [128, 224, 512])
def test_every_kind_of_copy_is_found_and_nothing_else(planted, size):
    found = find_duplicates(films_of(planted, size=size))
    assert lists(found.copies) == [[row, 40 + row] for row in range(len(CHANGES))]
    assert found.neighbours == []


def test_the_smallest_canvas_joins_no_strangers(planted):
    found = find_duplicates(films_of(planted, size=32))
    groups = lists(found.copies + found.neighbours)
    assert [0, 40] in groups
    assert all(len({row % 40 for row in rows}) == 1 for rows in groups)


def test_the_order_of_rows_does_not_matter(planted):
    order = np.random.default_rng(0).permutation(len(planted))
    found = find_duplicates(films_of(planted).take(order))
    assert sorted(sorted(order[rows]) for rows in found.copies) == [[i, 40 + i] for i in range(len(CHANGES))]


def test_a_captioned_film_stays_with_its_original(tmp_path):
    captioned = film(0)
    captioned[225:235, 100:130] = 255
    found = find_duplicates(films_of(saved(tmp_path, [film(0), film(1), captioned])))
    assert lists(found.copies + found.neighbours) == [[0, 2]]


def test_many_versions_of_one_film_form_one_group(tmp_path):
    random, original = np.random.default_rng(0), film(0)
    versions = [grey(original + random.normal(0, 1, original.shape)) for _ in range(60)]
    found = find_duplicates(films_of(saved(tmp_path, [*versions, film(1), film(2)])))
    assert lists(found.copies) == [list(range(60))]


@pytest.mark.parametrize("shape", [(64, 64), (8, 300)])
def test_blank_images_are_one_picture(tmp_path, shape):
    found = find_duplicates(films_of(saved(tmp_path, [np.zeros(shape, np.uint8)]) * 3000))
    assert lists(found.copies) == [list(range(3000))]


def test_one_image_has_no_copy(tmp_path):
    found = find_duplicates(films_of(saved(tmp_path, [film(0)])))
    assert (found.copies, found.neighbours) == ([], [])


def test_equal_vectors_are_still_dealt_into_small_sets():
    sets = list(leaves(np.ones((5000, 8), np.int8), 100, seed=0))
    assert max(map(len, sets)) <= 100
    assert sorted(np.concatenate(sets)) == list(range(5000))


def test_slices_are_grouped_by_scan_whatever_their_names(tmp_path):
    slices = [image for seed in range(12) for image in scan(seed, 5)]
    order = np.random.default_rng(0).permutation(len(slices))
    found = find_duplicates(films_of(saved(tmp_path, [slices[index] for index in order])))
    assert found.copies == []
    assert sorted(sorted(order[rows]) for rows in found.neighbours) == np.arange(60).reshape(12, 5).tolist()


@pytest.mark.parametrize("noise", [3, 10])
@pytest.mark.parametrize(
    "background",
    [chest(), 30 + 150 * (np.hypot(X - 0.5, Y - 0.5) < 0.4), 120 + 60 * np.sin(40 * X)],
    ids=["smooth", "disc", "stripes"],
)
def test_noisy_images_of_one_phantom_stay_apart(tmp_path, background, noise):
    random = np.random.default_rng(0)

    def image(index):
        x, y = random.uniform(0.3, 0.7, 2)
        blob = 70 * np.exp(-((X - x) ** 2 + (Y - y) ** 2) / 0.003)
        return grey(background + index % 2 * blob + random.normal(0, noise, X.shape))

    found = find_duplicates(films_of(saved(tmp_path, map(image, range(40)))))
    assert (found.copies, found.neighbours) == ([], [])


def test_real_slices_approach_patients(real_data):
    films = decode(load_data(real_data / "iq-oth-nccd"), Preprocessing())
    found = find_duplicates(films)
    sizes = np.bincount(leak_groups(films.manifest.patients, found.copies + found.neighbours))
    assert 80 <= len(sizes) <= 140  # there are 110 patients
    assert sizes.max() < len(films) / 10
