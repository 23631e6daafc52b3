import nibabel
import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk

import pleura
from pleura.imaging.image import Image, UnreadableError
from pleura.radiomics.grids import read_grid
from pleura.radiomics.masks import read_mask

MASK = np.zeros((24, 32), np.uint8)
MASK[3:12, 5:9] = MASK[9:12, 5:20] = 1
SOLID = np.stack([0 * MASK, MASK, MASK, 0 * MASK, 0 * MASK])
IMAGE = Image(np.zeros(MASK.shape, np.uint8))


def itk(voxels, spacing=(0.7, 0.8, 2.5), origin=(-90, 40, -200), direction=None):
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing(spacing[: voxels.ndim])
    image.SetOrigin(origin[: voxels.ndim])
    image.SetDirection(direction or np.eye(voxels.ndim).ravel().tolist())
    return image


def saved(image, path):
    sitk.WriteImage(image, path)
    return path


def hu(mask):
    return mask.astype(np.int16) * 900 - 850


def coloured(*colours):
    return PIL.Image.fromarray(np.array(colours, np.uint8)[MASK])


def palette(indices, colours):
    picture = PIL.Image.fromarray(indices)
    picture.putpalette(colours)
    return picture


PICTURES = {
    "ones.png": PIL.Image.fromarray(MASK),
    "white.png": PIL.Image.fromarray(MASK * 255),
    "bits.png": PIL.Image.fromarray(MASK > 0),
    "deep.png": PIL.Image.fromarray(MASK.astype(np.uint16)),
    "dark-blue.png": coloured((0, 0, 0), (0, 0, 1)),
    "opaque.png": coloured((0, 0, 0, 255), (255, 0, 0, 255)),
    "layer.png": coloured((255, 255, 255, 0), (255, 255, 255, 128)),
    "black-layer.png": coloured((0, 0, 0, 0), (0, 0, 0, 255)),
    "palette.png": palette(MASK, [0, 0, 0, 128, 0, 0]),
    "white-first.png": palette(1 - MASK, [255, 255, 255, 0, 0, 0]),
    "no-black.png": palette(MASK, [68, 1, 84, 253, 231, 36]),
    "lossy.jpg": PIL.Image.fromarray(MASK * 255),
    "chances.tif": PIL.Image.fromarray((0.1 + 0.8 * MASK).astype(np.float32)),
    "plain.bmp": PIL.Image.fromarray(MASK * 255),
}


@pytest.mark.parametrize("name", PICTURES)
def test_pictures_as_people_save_them(tmp_path, name):
    PICTURES[name].save(tmp_path / name)
    assert np.array_equal(read_mask(tmp_path / name, IMAGE), MASK)


def test_a_mask_with_no_background_is_refused(tmp_path):
    coloured((68, 1, 84), (253, 231, 36)).save(tmp_path / "mask.png")
    with pytest.raises(UnreadableError, match="background"):
        read_mask(tmp_path / "mask.png", IMAGE)


def test_one_label_of_several(tmp_path):
    labels = np.where(MASK, 2, np.eye(24, 32)).astype(np.uint8)
    palette(labels, [0, 0, 0, 128, 0, 0, 0, 128, 0]).save(tmp_path / "mask.png")
    assert np.array_equal(read_mask(tmp_path / "mask.png", IMAGE), labels > 0)
    assert np.array_equal(read_mask(tmp_path / "mask.png", IMAGE, label=2), MASK)


@pytest.mark.parametrize("read", [pleura.read, read_grid])
def test_a_picture_lies_on_a_nifti_slice_by_row_and_column(tmp_path, read):
    nibabel.save(nibabel.Nifti1Image(hu(MASK).T[..., None], np.diag([-0.7, -0.7, 2, 1])), tmp_path / "a.nii")
    PICTURES["white.png"].save(tmp_path / "mask.png")
    image = read(tmp_path / "a.nii")
    assert np.array_equal(read_mask(tmp_path / "mask.png", image), pleura.read(tmp_path / "a.nii").hu > 0)


@pytest.mark.parametrize("read", [pleura.read, read_grid])
@pytest.mark.parametrize(("order", "ending"), [("LPS", "nii.gz"), ("RAI", "nrrd"), ("SLA", "mha")])
@pytest.mark.parametrize("voxels", [SOLID, SOLID[1:2]])
def test_axes_may_be_stored_in_any_order(tmp_path, read, order, ending, voxels):
    image = read(saved(sitk.DICOMOrient(itk(hu(voxels)), "RPI"), tmp_path / "scan.nii"))
    mask = saved(sitk.DICOMOrient(itk(voxels), order), tmp_path / f"mask.{ending}")
    assert np.array_equal(read_mask(mask, image), voxels.squeeze())


@pytest.mark.parametrize("shape", [(5, 24, 32), (1, 24, 32), (5, 1, 32), (5, 24, 1)])
def test_a_grid_is_the_same_way_round_as_an_image(tmp_path, shape):
    voxels = np.random.default_rng(0).integers(-1000, 400, shape, np.int16)
    scan = saved(sitk.DICOMOrient(itk(voxels), "RAI"), tmp_path / "scan.nrrd")
    grid, image = read_grid(scan), pleura.read(scan)
    assert np.array_equal(grid.values, image.hu)
    assert grid.spacing == pytest.approx(image.spacing)
    mask = saved(itk((voxels > 0).astype(np.uint8)), tmp_path / "mask.nii")
    assert np.array_equal(read_mask(mask, grid), image.hu > 0)


def test_a_mask_that_states_no_geometry_lies_as_the_images_voxels_do(tmp_path):
    nibabel.save(nibabel.Nifti1Image(hu(SOLID).T, np.diag([0.7, 0.8, -2, 1])), tmp_path / "scan.nii")
    nibabel.save(nibabel.Nifti1Image(SOLID.T, None), tmp_path / "mask.nii")
    grid = read_grid(tmp_path / "scan.nii")
    assert np.array_equal(read_mask(tmp_path / "mask.nii", grid), grid.values > 0)


@pytest.mark.parametrize("order", ["RAS", "PLS", "LIP"])
def test_a_picture_lies_as_the_images_file_does(tmp_path, order):
    scan = sitk.DICOMOrient(itk(hu(SOLID[1:2])), order)
    PIL.Image.fromarray(sitk.GetArrayFromImage(scan).squeeze() > 0).save(tmp_path / "mask.png")
    grid = read_grid(saved(scan, tmp_path / "scan.nii"))
    assert np.array_equal(read_mask(tmp_path / "mask.png", grid), MASK)


def test_a_nifti_mask_lies_on_a_picture_as_it_is_stored(tmp_path):
    nibabel.save(nibabel.Nifti1Image(MASK.T, np.eye(4)), tmp_path / "mask.nii")
    assert np.array_equal(read_mask(tmp_path / "mask.nii", IMAGE), MASK)


def test_an_image_is_not_taken_for_a_mask(tmp_path):
    PIL.Image.linear_gradient("L").resize((32, 24)).save(tmp_path / "film.png")
    with pytest.raises(UnreadableError, match="not a mask"):
        read_mask(tmp_path / "film.png", IMAGE)


def test_a_dicom_slice_has_a_place(tmp_path, sample):
    scan = sitk.ReadImage(sample("693_UNCR.dcm"))
    grid, mask = read_grid(sample("693_UNCR.dcm")), scan > 300
    assert np.array_equal(read_mask(saved(mask, tmp_path / "mask.nii"), grid), grid.values > 300)
    assert np.array_equal(read_mask(saved(mask[:, :, 0], tmp_path / "flat.nrrd"), grid), grid.values > 300)
    mask.SetOrigin(np.add(mask.GetOrigin(), (0, 0, 5)).tolist())
    with pytest.raises(UnreadableError, match="origin lies 5 mm"):
        read_mask(saved(mask, tmp_path / "next.nii"), grid)


@pytest.mark.parametrize("voxels", [SOLID, SOLID[1:2]])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"spacing": (0.7, 0.81, 2.5)}, "spacing is 0.7 x 0.81"),
        ({"origin": (-90, 41, -200)}, "origin lies 1 mm"),
        ({"direction": (0.96, 0.28, 0, -0.28, 0.96, 0, 0, 0, 1)}, "direction"),
        ({"direction": (-1, 0, 0, 0, -1, 0, 0, 0, 1)}, "origin"),
    ],
)
def test_another_geometry_is_an_error(tmp_path, voxels, change, cause):
    grid = read_grid(saved(itk(hu(voxels)), tmp_path / "scan.nii"))
    with pytest.raises(UnreadableError, match=cause):
        read_mask(saved(itk(voxels, **change), tmp_path / "mask.nii"), grid)


def test_another_size_is_an_error(tmp_path):
    PIL.Image.fromarray(MASK.T).save(tmp_path / "mask.png")
    with pytest.raises(UnreadableError, match=r"mask\.png: its size is 24 x 32, but the image's is 32 x 24"):
        read_mask(tmp_path / "mask.png", IMAGE)
    with pytest.raises(UnreadableError, match="32 x 24 x 5"):
        read_mask(saved(itk(SOLID), tmp_path / "mask.nii"), IMAGE)
