import numpy as np
import pytest
from drawn_lesions import CROP_MM, FIELD_MM, chest, crop, dice, grid

from pleura.imaging.image import Image
from pleura.radiomics.frames import Framing
from pleura.radiomics.scaling import Scaling
from pleura.radiomics.segmentation import closed, contours, enclosed, find_lungs, opened
from pleura.radiomics.survey import CALCIFIED, SIZE, Surveyor, shows_whole_chest

FILTER = "adaptive-median+wiener"
SLICES = Surveyor(Framing("slice", 256), FILTER, True)
CROPS = Surveyor(Framing("crop", 72), FILTER, True)


def image(hu, field):
    return Image.from_hu(hu, (field / hu.shape[0], field / hu.shape[1]))


def test_opening_removes_what_is_thin_and_closing_fills_what_is_narrow():
    square = np.pad(np.ones((20, 20), bool), 10)
    whiskered, notched = square.copy(), square.copy()
    whiskered[20, 30:], notched[10:20, 19:21] = True, False
    assert not opened(whiskered, 2)[:, 31:].any()
    assert opened(whiskered, 2)[12:28, 10:30].all()
    assert closed(notched, 3)[11:30, 10:30].all()
    assert not (closed(notched, 30) & ~square).any()


def test_contours_give_their_mask_back():
    mask = crop(9)[1] | np.pad([[True]], ((2, 68), (3, 67)))
    assert np.array_equal(enclosed(contours(mask), mask.shape), mask)


def test_lungs_hold_a_wall_lesion_but_not_the_windpipe_or_the_room():
    hu, lesion = chest((124, 0, 14))
    y, x = grid(FIELD_MM, hu.shape)
    lungs = find_lungs(hu.astype(np.float32), FIELD_MM / 256)
    assert dice(lungs, np.hypot((abs(x) - 75) / 55, y / 90) < 1) > 0.98
    assert lungs[lesion].mean() > 0.7
    assert not lungs[abs(x) < 15].any()


@pytest.mark.parametrize(
    "lesion",
    [(-80, 30, 5), (80, -40, 15), (124, 0, 14), (-115, 0, 42)],
    ids=["small", "free", "wall", "mass"],
)
def test_the_lesion_of_a_slice_is_found(lesion):
    hu, mask = chest(lesion)
    found = SLICES(image(hu, FIELD_MM)).lesion
    assert found.reason is None
    assert dice(found.mask, mask) > 0.8


@pytest.mark.parametrize("window", [(-1350, 150), (-1024, 2500), (-1000, 400)])
def test_a_picture_in_any_window_gives_the_same_lesion(window):
    hu, mask = chest((80, -40, 12), side=512)
    lesion, features, _ = SLICES(Image(np.interp(hu, window, (0, 255)).astype(np.uint8)))
    assert dice(lesion.mask, mask) > 0.88
    assert features[SLICES.names.index("firstorder_median")] == pytest.approx(40, abs=30)


@pytest.mark.parametrize("options", [{}, {"wall": True}, {"vessel": True}, {"density": -620}], ids=str)
def test_the_lesion_of_a_crop_is_parted_from_its_neighbours(options):
    hu, mask = crop(7, **options)
    assert dice(CROPS(image(hu, CROP_MM)).lesion.mask, mask) > 0.85


@pytest.mark.parametrize("shape", [(51, 51), (200, 200), (60, 110)])
def test_sizes_are_in_millimetres_whatever_the_pixels(shape):
    hu, mask = crop(10, shape=shape)
    lesion, features, _ = CROPS(image(hu, CROP_MM))
    assert features[CROPS.names.index(SIZE)] == pytest.approx(np.pi * 100, rel=0.1)
    assert dice(lesion.mask, mask) > 0.93


def test_calcium_is_measured_in_hu_and_in_a_lung_window():
    column = CROPS.names.index(CALCIFIED)
    soft, hard = (image(crop(10, density=density)[0], CROP_MM) for density in (40, 700))
    assert CROPS(soft).features[column] == CROPS(Image(soft.pixels)).features[column] == 0
    assert min(CROPS(hard).features[column], CROPS(Image(hard.pixels)).features[column]) > 0.7


@pytest.mark.parametrize(
    ("surveyor", "hu", "reason"),
    [
        (SLICES, chest()[0], "nothing solid in the lungs"),
        (SLICES, np.maximum(chest()[0], 0), "no lung was found"),
        (SLICES, np.full((64, 64), -1000, np.int16), "no lung was found"),
        (CROPS, crop(0)[0], "nothing at the crop's centre"),
    ],
)
def test_an_empty_mask_comes_with_its_reason(surveyor, hu, reason):
    lesion, features, _ = surveyor(Image.from_hu(hu))
    assert lesion.mask.shape == hu.shape
    assert not lesion.mask.any()
    assert reason in lesion.reason
    assert np.isnan(features[surveyor.names.index(SIZE)])


def test_a_learned_outline_is_the_region_at_the_centre():
    y, x = grid(CROP_MM, (72, 72))
    central, corner = np.hypot(x, y) < 5, np.hypot(x - 15, y - 15) < 8

    def found(likelihood):
        surveyor = Surveyor(CROPS.framing, FILTER, False, lambda _: [likelihood.astype(np.float32)])
        return surveyor(image(crop(5, shape=(72, 72))[0], CROP_MM)).lesion

    assert np.array_equal(found(central | corner).mask, central)
    assert "within 5 mm" in found(corner).reason
    assert "sees no lesion" in found(central * 0.05).reason


def test_slices_are_told_from_crops():
    assert shows_whole_chest(image(chest()[0], FIELD_MM))
    assert not shows_whole_chest(Image(image(crop(8, wall=True)[0], CROP_MM).pixels))


def test_scaling_bounds_outliers_and_takes_no_lesion_as_the_smallest():
    sizes = np.arange(1.0, 102)
    features = np.column_stack([sizes**3, -sizes, np.ones(101)])
    scaling = Scaling.fitted(features, 0, np.array([3.0, 1, 1]))
    assert scaling(features[50]) == pytest.approx([0, 0, 0], abs=1e-6)
    assert scaling(features[84]) == pytest.approx([3, -1, 0], abs=0.05)
    assert scaling(np.array([1e30, -1e30, 9])) == pytest.approx([7.5, -2.5, 0], abs=1e-6)
    assert scaling(np.full(3, np.nan)) == pytest.approx([-7.5, 1.7, 0], abs=0.05)
    assert scaling.of([1])(features[84, [1]]) == scaling(features[84])[1]
