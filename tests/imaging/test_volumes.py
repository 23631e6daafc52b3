from itertools import permutations, product

import nibabel
import nrrd
import numpy as np
import PIL.Image
import pytest
import SimpleITK
from imaging.made_files import (
    FILM,
    SCAN,
    assert_shows,
    assert_unreadable,
    item,
    save_dicom,
    save_series,
    save_slice,
)

from pleura.imaging.discovery import find_inputs
from pleura.imaging.reader import read, read_image

AFFINE = np.array([[0, 0, 0.75, -10], [0, 0.5, 0, -20], [2.5, 0, 0, -30], [0, 0, 0, 1]])
ENDINGS = ["nii", "nii.gz", "nrrd", "nhdr", "mha", "mhd"]


def itk_scan(scan=SCAN):
    image = SimpleITK.GetImageFromArray(scan)
    image.SetSpacing((0.75, 0.5, 2.5))
    image.SetOrigin((-10, -20, -30))
    return image


def assert_is_the_scan(volume):
    np.testing.assert_array_equal(volume.hu, SCAN, strict=True)
    np.testing.assert_allclose(volume.affine, AFFINE, atol=1e-4)


def assert_agrees_with_simpleitk(volume, image):
    image = SimpleITK.DICOMOrient(image, "LPS")
    np.testing.assert_array_equal(volume.hu, SimpleITK.GetArrayFromImage(image).clip(-1024))
    for corner in product(*[(0, length - 1) for length in volume.hu.shape]):
        np.testing.assert_allclose(
            volume.position(*corner), image.TransformIndexToPhysicalPoint(corner[::-1]), atol=0.01
        )


def itk_series(folder):
    return SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))


def test_a_series_is_sorted_by_position(tmp_path):
    files = save_series(tmp_path)
    volume = read(tmp_path)
    assert_is_the_scan(volume)
    assert volume.spacing == (2.5, 0.5, 0.75)
    np.testing.assert_array_equal(volume.slice(3).pixels, read(files[3]).pixels)


@pytest.mark.parametrize(
    "cosines",
    [
        (-1, 0, 0, 0, -1, 0),
        (-1, 0, 0, 0, 1, 0),
        (1, 0, 0, 0, 0, -1),
        (0, 1, 0, 0, 0, -1),
        (0.96, 0.28, 0, -0.28, 0.96, 0),
    ],
)
def test_a_series_in_any_orientation_agrees_with_simpleitk(tmp_path, cosines):
    save_series(tmp_path, step=2 * np.cross(cosines[:3], cosines[3:]), ImageOrientationPatient=list(cosines))
    assert_agrees_with_simpleitk(read(tmp_path), itk_series(tmp_path))


def test_a_tilted_gantry_keeps_its_true_positions(tmp_path):
    save_series(tmp_path, ImageOrientationPatient=[1, 0, 0, 0, 0.96, 0.28])
    np.testing.assert_allclose(read(tmp_path).position(4, 10, 0), [-10, -20 + 4.8, -30 + 10 + 1.4])


def test_localizers_and_repeated_slices_are_dropped(tmp_path):
    save_series(tmp_path, AcquisitionNumber=1)
    save_series(tmp_path, SCAN[:3] + 5, prefix="0-again", AcquisitionNumber=2)
    save_slice(tmp_path / "scout", SCAN[0], (0, 0, 0), ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    [series] = find_inputs([tmp_path])
    assert series.path == tmp_path
    assert_is_the_scan(read(series))


def test_several_series_in_a_folder_are_kept_apart(tmp_path):
    save_series(tmp_path, prefix="a")
    save_series(tmp_path, SCAN + 7, prefix="b", SeriesInstanceUID="1.2.4")
    first, second = find_inputs([tmp_path])
    assert first.path != second.path
    assert_is_the_scan(read(first))
    np.testing.assert_array_equal(read(second).hu, SCAN + 7)
    assert_unreadable(tmp_path, "2 CT series")


def test_each_slice_has_its_own_rescale(tmp_path):
    files = save_series(tmp_path)
    save_slice(files[2], SCAN[2] + 100, (-10, -20, -25), RescaleIntercept=-1124)
    assert_is_the_scan(read(tmp_path))


def test_a_missing_slice_is_not_papered_over(tmp_path):
    save_series(tmp_path)[2].unlink()
    assert_unreadable(tmp_path, r"unevenly spaced \(2.5 to 5 mm\)")


def test_a_truncated_slice_is_named(tmp_path):
    file = save_series(tmp_path, prefix="slice")[2]
    file.write_bytes(file.read_bytes()[:-50])
    assert_unreadable(tmp_path, f"{file.name}: .*truncated")


def save_multiframe(path, **elements):
    return save_dicom(path, SCAN[::-1], Modality="CT", NumberOfFrames=len(SCAN), **elements)


def test_multiframe_geometry_is_read(tmp_path):
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        PixelMeasuresSequence=[item(PixelSpacing=[0.5, 0.75])],
    )
    frames = [
        item(PlanePositionSequence=[item(ImagePositionPatient=[-10, -20, -20 - 2.5 * n])]) for n in range(5)
    ]
    path = save_multiframe(
        tmp_path / "ct", SharedFunctionalGroupsSequence=[shared], PerFrameFunctionalGroupsSequence=frames
    )
    assert_is_the_scan(read(path))
    assert_unreadable(path, "a volume of 5 slices", read_image)


def test_multiframe_geometry_is_never_invented(tmp_path):
    assert_unreadable(save_multiframe(tmp_path / "ct", SliceThickness=2), "does not say where")


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("compress", [False, True])
def test_files_in_all_48_orientations_give_one_volume(tmp_path, ending, compress):
    for letters in product("LR", "PA", "SI"):
        for order in permutations(letters):
            SimpleITK.WriteImage(
                SimpleITK.DICOMOrient(itk_scan(), "".join(order)), tmp_path / f"ct.{ending}", compress
            )
            assert_is_the_scan(read(tmp_path / f"ct.{ending}"))


@pytest.mark.parametrize("ending", ["nii", "nrrd", "mha"])
def test_oblique_files_agree_with_simpleitk(tmp_path, ending):
    image = itk_scan(SCAN.astype(np.float32))
    image.SetDirection(SimpleITK.VersorTransform((0.2, 0.1, 0.97), 2.0).GetMatrix())
    SimpleITK.WriteImage(image, tmp_path / f"ct.{ending}")
    assert_agrees_with_simpleitk(read((tmp_path / f"ct.{ending}").rename(tmp_path / "no ending")), image)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_scaled_big_endian_nifti_in_metres(tmp_path, kind):
    affine = np.diag([-0.001, -0.001, 0.001, 1]) @ AFFINE
    image = kind((SCAN[..., None] + 1024) * 2, affine, kind.header_class(endianness=">"), dtype=np.int16)
    image.header.set_slope_inter(0.5, -1024)
    image.header.set_xyzt_units("meter")
    image.to_filename(tmp_path / "ct.nii.gz")
    assert_is_the_scan(read(tmp_path / "ct.nii.gz"))


def test_nrrd_in_ras(tmp_path):
    ras = AFFINE[:3].T * [-1, -1, 1]
    header = {"space": "right-anterior-superior", "space directions": ras[:3], "space origin": ras[3]}
    nrrd.write(str(tmp_path / "ct.nrrd"), SCAN, header)
    assert_is_the_scan(read(tmp_path / "ct.nrrd"))


@pytest.mark.parametrize("ending", ["nii.gz", "nrrd", "mha"])
def test_one_slice_is_an_image(tmp_path, ending):
    path = tmp_path / f"slice.{ending}"
    for flat in (itk_scan()[:, :, 2], SimpleITK.DICOMOrient(itk_scan()[:, :, 2:3], "ARI")):
        SimpleITK.WriteImage(flat, path)
        image = read_image(path)
        np.testing.assert_array_equal(image.hu, SCAN[2])
        assert (image.modality, image.spacing) == ("ct", (0.5, 0.75))
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(FILM), path)
    assert read_image(path).hu is None
    assert_shows(path)


def test_a_coronal_slice_has_the_head_at_the_top(tmp_path):
    SimpleITK.WriteImage(itk_scan()[:, 3:4, :], tmp_path / "slice.nii")
    np.testing.assert_array_equal(read(tmp_path / "slice.nii").hu, SCAN[::-1, 3])


def test_read_image_says_that_a_volume_is_one(tmp_path):
    save_series(tmp_path / "series")
    SimpleITK.WriteImage(itk_scan(), tmp_path / "ct.nii")
    for source in (tmp_path / "series", tmp_path / "ct.nii", *find_inputs([tmp_path / "series"])):
        assert_unreadable(source, "a volume of 5 slices", read_image)


@pytest.mark.parametrize(
    ("voxels", "affine", "cause"),
    [
        (SCAN.astype(np.uint8), AFFINE, "not Hounsfield"),
        (SCAN / 1000, AFFINE, "not Hounsfield"),
        (SCAN + 1024, AFFINE, "not Hounsfield"),
        (SCAN * np.nan, AFFINE, "NaN"),
        (SCAN, None, "orientation"),
        (np.stack([SCAN, SCAN], -1), AFFINE, "4 dimensions"),
    ],
)
def test_volumes_that_are_no_ct(tmp_path, voxels, affine, cause):
    nibabel.Nifti1Image(voxels, affine).to_filename(tmp_path / "ct.nii")
    assert_unreadable(tmp_path / "ct.nii", cause)


def test_a_header_reads_only_from_its_own_folder(tmp_path):
    SimpleITK.WriteImage(itk_scan(), tmp_path / "ct.mhd")
    moved = tmp_path / "below" / "ct.mhd"
    moved.parent.mkdir()
    moved.write_text((tmp_path / "ct.mhd").read_text().replace("ct.raw", "../ct.raw"))
    assert_unreadable(moved, "not in the same folder")


def test_a_real_series_agrees_with_simpleitk(real_data):
    assert_agrees_with_simpleitk(
        read(real_data / "ct-series"), itk_series(real_data / "ct-series/LIDC-IDRI-0001")
    )


def test_real_nodules_lie_under_their_masks(real_data):
    """Transposed, they would overlap less."""
    upright, transposed = [], []
    for file in sorted((real_data / "lidc-nodules/images").iterdir())[:100]:
        hu = read_image(file).hu
        mask = (
            np.array(PIL.Image.open(real_data / "lidc-nodules/masks" / file.name.replace("nii.gz", "png")))
            > 0
        )
        upright.append(hu[mask].mean())
        transposed.append(hu.T[mask].mean())
    assert np.mean(upright) > np.mean(transposed) + 20
