"""Made-up films and scans, and the means to save them."""

import cv2
import numpy as np
import pytest
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

from pleura.imaging.image import UnreadableError
from pleura.imaging.reader import read
from pleura.preprocessing.chain import Preprocessing


def make_film(height=150, width=120):
    """Smooth, from 0 to 255, and unlike any turn or mirror image of itself."""
    coarse = np.random.default_rng(0).random((7, 6), np.float32)
    smooth = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
    return np.rint(255 * (smooth - smooth.min()) / np.ptp(smooth)).astype(np.uint8)


FILM = make_film()
FILM_12 = FILM.astype(np.uint16) * 16
SCAN = np.random.default_rng(1).integers(-1000, 400, (5, 12, 16)).astype(np.int16)


def assert_shows(source, expected=FILM, tolerance=1):
    """The network would see the same, to within some grey levels of 255."""
    image, preprocess = read(source), Preprocessing(64)
    assert image.pixels.dtype in (np.uint8, np.uint16)
    assert image.pixels.shape == expected.shape
    difference = preprocess(image).pixels.astype(int) - preprocess(read(expected)).pixels
    assert np.abs(difference).max() <= tolerance


def assert_unreadable(source, cause, reader=read):
    with pytest.raises(UnreadableError, match=cause) as caught:
        reader(source)
    assert isinstance(source, np.ndarray) or str(source) in str(caught.value)


def make_dicom(pixels, *, syntax=uid.ExplicitVRLittleEndian, stream=None, **elements):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.ComputedRadiographyImageStorage, uid.generate_uid()
    dataset.Modality, dataset.PhotometricInterpretation, dataset.SamplesPerPixel = "CR", "MONOCHROME2", 1
    dataset.Rows, dataset.Columns = pixels.shape[-2:]
    dataset.BitsAllocated = dataset.BitsStored = 8 * pixels.itemsize
    dataset.PixelRepresentation = int(pixels.dtype.kind == "i")
    dataset.PixelData = encapsulate([bytes(stream)]) if stream else pixels.tobytes()
    dataset["PixelData"].VR = "OB" if stream or pixels.itemsize == 1 else "OW"
    dataset.update(elements)
    dataset.HighBit = dataset.BitsStored - 1
    return dataset


def save_dicom(path, pixels, **options):
    make_dicom(pixels, **options).save_as(path, enforce_file_format=True)
    return path


def save_slice(path, hu, position, **elements):
    defaults = {
        "SOPClassUID": uid.CTImageStorage,
        "Modality": "CT",
        "SeriesInstanceUID": "1.2.3",
        "ImagePositionPatient": [round(float(each), 4) for each in position],
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": [0.5, 0.75],
        "RescaleSlope": 1,
        "RescaleIntercept": -1024,
    }
    return save_dicom(path, (hu + 1024).astype(np.uint16), **defaults | elements)


def save_series(folder, scan=SCAN, *, step=(0, 0, 2.5), prefix="", **elements):
    """Names and instance numbers are in no useful order."""
    folder.mkdir(parents=True, exist_ok=True)
    names = np.random.default_rng(2).permutation(len(scan))
    origins = np.array([-10, -20, -30]) + np.outer(range(len(scan)), step)
    return [
        save_slice(folder / f"{prefix}{name}", hu, origin, InstanceNumber=int(name), **elements)
        for name, hu, origin in zip(names, scan, origins, strict=True)
    ]


def item(**elements):
    dataset = Dataset()
    dataset.update(elements)
    return dataset
