"""Stored DICOM values to what a viewer shows: modality transform, VOI transform, polarity (PS3.4 N.2)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels import apply_color_lut

from pleura.imaging.dicom_file import frame_group, is_localizer, numbers
from pleura.imaging.grey import AIR, looks_like_hu, to_grey, to_hu
from pleura.imaging.image import Image

MODALITIES = {"CT": "ct", "MR": "mr", "US": "ultrasound"} | dict.fromkeys(("CR", "DX", "DR", "RG"), "xray")
UNSTATED = ("", "OT", "SC")  # what converters and film scanners write

Values = NDArray[Any]


def to_image(dataset: Dataset, stored: Values) -> Image:
    code = str(dataset.get("Modality") or "").upper()
    spacing = numbers(frame_group(dataset, 0, "PixelMeasuresSequence"), "PixelSpacing")
    spacing = spacing or numbers(dataset, "ImagerPixelSpacing")
    pair = (spacing[0], spacing[1]) if len(spacing) == 2 and min(spacing) > 0 else None
    if is_in_hu(dataset, stored):
        return Image.from_hu(hounsfield(dataset, stored), pair)
    modality = None if code in UNSTATED else MODALITIES.get(code, "other")
    return Image(_shown(dataset, stored), modality, spacing=pair, view=dataset.get("ViewPosition") or None)


def is_in_hu(dataset: Dataset, stored: Values) -> bool:
    """False for a CT scanner's localizers, screen captures and slices that were saved windowed."""
    if dataset.get("Modality") != "CT" or stored.ndim > 2 or dataset.BitsStored <= 8 or is_localizer(dataset):
        return False
    rescale = frame_group(dataset, 0, "PixelValueTransformationSequence")
    if rescale.get("RescaleType") == "HU" or min(numbers(rescale, "RescaleIntercept"), default=0) <= -1000:
        return True
    return looks_like_hu(_modality_values(dataset, stored))


def hounsfield(dataset: Dataset, stored: Values, frame: int = 0) -> NDArray[np.int16]:
    hu = to_hu(_modality_values(dataset, stored, frame))
    if (padding := _padding(dataset, stored)) is not None:
        hu[padding] = AIR
    return hu


def _shown(dataset: Dataset, stored: Values) -> Values:
    photometric = dataset.get("PhotometricInterpretation")
    if photometric == "PALETTE COLOR":
        return to_grey(apply_color_lut(stored, dataset))
    if stored.ndim == 3:
        return to_grey(stored)
    values = _tabulated(lambda levels: _voi_values(dataset, _modality_values(dataset, levels)), stored)
    if values.min() == values.max():  # a window that misses the image
        values = _modality_values(dataset, stored)
    # The two say the same thing, so a file that has both is inverted once.
    inverted = photometric == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE"
    if (padding := _padding(dataset, stored)) is not None and not padding.all():
        values = np.where(padding, values[~padding].max() if inverted else values[~padding].min(), values)
    pixels = to_grey(values)
    return ~pixels if inverted else pixels


def _tabulated(transform: Callable[[Values], Values], stored: Values) -> Values:
    """Transform each possible value once, in place of each pixel."""
    if stored.itemsize > 2:
        return transform(stored)
    index = f"u{stored.itemsize}"
    levels = np.arange(256**stored.itemsize, dtype=index).view(stored.dtype)
    table = transform(levels)
    return stored if table is levels else table[stored.view(index)]


def _modality_values(dataset: Dataset, stored: Values, frame: int = 0) -> Values:
    if tables := dataset.get("ModalityLUTSequence"):
        return _looked_up(dataset, tables[0], stored, signed=stored.dtype.kind == "i")
    rescale = frame_group(dataset, frame, "PixelValueTransformationSequence")
    slope = next(iter(numbers(rescale, "RescaleSlope")), 1) or 1
    intercept = next(iter(numbers(rescale, "RescaleIntercept")), 0)
    return stored if (slope, intercept) == (1, 0) else stored * np.float32(slope) + np.float32(intercept)


def _voi_values(dataset: Dataset, values: Values) -> Values:
    """Through the first VOI table, or else the first window (PS3.3 C.11.2)."""
    voi = frame_group(dataset, 0, "FrameVOILUTSequence")
    if (tables := voi.get("VOILUTSequence")) and tables[0].get("LUTData"):
        return _looked_up(dataset, tables[0], values, signed=values.min() < 0)
    centres, widths = numbers(voi, "WindowCenter"), numbers(voi, "WindowWidth")
    if not (centres and widths and widths[0] > 0):
        return values
    centre, width, function = centres[0], widths[0], voi.get("VOILUTFunction")
    if function not in ("SIGMOID", "LINEAR_EXACT") and width > 1:
        centre, width = centre - 0.5, width - 1
    offsets = (values.astype(np.float32) - centre) / width
    return np.tanh(2 * offsets) if function == "SIGMOID" else offsets.clip(-0.5, 0.5)


def _looked_up(dataset: Dataset, table: Dataset, values: Values, *, signed: bool) -> Values:
    """pydicom's own look-up wraps round on tables of 8-bit entries, and fails on rescaled values."""
    length, first, _ = table.LUTDescriptor
    length, entries = length % 2**16 or 2**16, table.LUTData
    if isinstance(entries, bytes):
        order = "<" if dataset.file_meta.TransferSyntaxUID.is_little_endian else ">"
        entries = np.frombuffer(entries, f"{order}u2" if len(entries) >= 2 * length else "u1")
    first = (first + 2**15) % 2**16 - 2**15 if signed else first % 2**16
    index = np.rint(values.astype(np.float32) - first).astype(np.int32)
    return np.asarray(np.array(entries, np.uint16, ndmin=1)[:length].take(index, mode="clip"))


def _padding(dataset: Dataset, stored: Values) -> NDArray[np.bool_] | None:
    """The pixels that the file marks as no part of the image."""
    if not (value := numbers(dataset, "PixelPaddingValue")):
        return None
    ends = np.array(value + numbers(dataset, "PixelPaddingRangeLimit"), np.int64)
    if stored.itemsize == 2:  # scanners often write a negative value as an unsigned one
        ends = ends.astype(stored.dtype)
    padding: NDArray[np.bool_] = (stored >= ends.min()) & (stored <= ends.max())
    return padding if padding.any() else None
