"""A DICOM file's elements and its stored pixel values."""

import struct
import warnings
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.filereader import read_partial
from pydicom.multival import MultiValue
from pydicom.pixels import get_decoder

from pleura.imaging.image import UnreadableError
from pleura.imaging.limits import MAX_DEFLATED_BYTES, MAX_VOLUME_BYTES, check_bytes, check_image_size
from pleura.parallel import cores

PIXEL_DATA = 0x7FE00010
PIXEL_ELEMENTS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
OWN_PICTURE = "PLEURA_RESULT"  # in the Image Type of the secondary captures that Pleura writes
BYTES_A_THREAD = 2**15

warnings.filterwarnings("ignore", module=r"pydicom\.")  # few real files keep every rule of the standard


def parse(path: Path, last_tag: int = PIXEL_DATA) -> Dataset:
    """The elements up to a tag. Long values stay on disk until they are used."""
    check_bytes(path.stat().st_size, MAX_VOLUME_BYTES)
    with path.open("rb") as file:
        head = file.read(1024)
        if uid.DeflatedExplicitVRLittleEndian.encode() in head:  # pydicom would inflate it whatever its size
            file.seek(144 + int.from_bytes(head[140:144], "little"))
            if len(zlib.decompressobj(-15).decompress(file.read(), MAX_DEFLATED_BYTES)) == MAX_DEFLATED_BYTES:
                raise UnreadableError(
                    f"too large: it inflates past the limit of {MAX_DEFLATED_BYTES >> 20} MiB"
                )
        file.seek(0)
        # Tag 0 is where an unfinished download turns to zeros.
        return read_partial(file, lambda tag, *_: not 0 < int(tag) <= last_tag, defer_size=2**16, force=True)


def open_dicom(path: Path) -> Dataset:
    """The elements of an image within the size limits."""
    dataset = parse(path)
    if _is_own_picture(dataset):
        raise UnreadableError(f"{non_image_kind(dataset)}, not an input")
    if not any(keyword in dataset for keyword in PIXEL_ELEMENTS):
        if kind := non_image_kind(dataset):
            raise UnreadableError(f"a DICOM file without pixels ({kind})")
        raise UnreadableError("a DICOM file without pixels: truncated, or saved as a header only")
    for keyword in ("Rows", "Columns", "BitsAllocated"):
        if dataset.get(keyword) is None:
            raise UnreadableError(f"damaged DICOM file: it lacks {keyword}")
    if not dataset.file_meta.get("TransferSyntaxUID"):
        little = dataset.original_encoding[1]
        dataset.file_meta.TransferSyntaxUID = (
            uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
        )
    dataset.SamplesPerPixel = dataset.get("SamplesPerPixel") or 1
    dataset.BitsStored = dataset.get("BitsStored") or dataset.BitsAllocated
    check_image_size(dataset.Columns, dataset.Rows, _bytes_a_pixel(dataset))
    check_bytes(frame_count(dataset) * dataset.Rows * dataset.Columns * 2, MAX_VOLUME_BYTES)
    return dataset


def non_image_kind(dataset: Dataset) -> str | None:
    """The name of the object's class, if that is no image: a report, a plan, an index."""
    if _is_own_picture(dataset):
        return "a picture of Pleura's results"
    kind = uid.UID(dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID") or "")
    return kind.name if kind.type == "SOP Class" and "Image Storage" not in kind.name else None


def is_localizer(dataset: Dataset) -> bool:
    return "LOCALIZER" in (dataset.get("ImageType") or ())


def frame_count(dataset: Dataset) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def numbers(dataset: Dataset, keyword: str) -> list[float]:
    """An element's values, be they one or many. Empty if it is missing or blank."""
    value = dataset.get(keyword)
    values = value if isinstance(value, MultiValue | list) else [value]
    return [float(each) for each in values if each is not None and str(each).strip()]


def frame_group(dataset: Dataset, frame: int, keyword: str) -> Dataset:
    """Where a frame's elements are: a functional group in enhanced files, and otherwise the file itself."""
    for groups, index in (("PerFrameFunctionalGroupsSequence", frame), ("SharedFunctionalGroupsSequence", 0)):
        if dataset.get(groups) and (group := dataset[groups][index].get(keyword)):
            found: Dataset = group[0]
            return found
    return dataset


def stored_frames(dataset: Dataset) -> Iterator[NDArray[Any]]:
    """Each frame's stored values; colours as RGB."""
    syntax, count = dataset.file_meta.TransferSyntaxUID, frame_count(dataset)
    if syntax in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes):
        for frame in islice(generate_frames(dataset.PixelData, number_of_frames=count), count):
            yield _with_sign(_decompressed(frame, dataset), dataset)
    elif syntax in (*uid.UncompressedTransferSyntaxes, uid.RLELossless):
        for pixels, _ in islice(get_decoder(syntax).iter_array(dataset), count):
            yield pixels
    else:
        raise UnreadableError(f"its compression is not supported: {syntax.name}")


def _is_own_picture(dataset: Dataset) -> bool:
    return OWN_PICTURE in (dataset.get("ImageType") or ())


def _decompressed(frame: bytes, dataset: Dataset) -> NDArray[Any]:
    """By imagecodecs, as pydicom's own plugins for 12-bit JPEG are GPL, or abort on damaged files."""
    if b"\xff\xd9" not in frame[-1024:]:  # every JPEG family ends so, and decoders pad what is missing
        raise UnreadableError("truncated DICOM file: its compressed pixels end early")
    # A buffer of the stated size makes a stream that claims more fail before it is decoded.
    out: Any = bytearray(dataset.Rows * dataset.Columns * max(2, _bytes_a_pixel(dataset)))
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in uid.JPEG2000TransferSyntaxes:
        width, height, left, top = struct.unpack_from(">4I", frame, frame.index(b"\xff\x4f\xff\x51") + 8)
        _check_shape((height - top, width - left), dataset)
        pixels = imagecodecs.jpeg2k_decode(frame, numthreads=_threads(frame))
    elif syntax in uid.JPEGLSTransferSyntaxes:
        pixels = imagecodecs.jpegls_decode(frame, out=out)
    else:
        plain_rgb = dataset.get("PhotometricInterpretation") == "RGB" and b"JFIF" not in frame[:16]
        space = "RGB" if plain_rgb else None
        pixels = imagecodecs.jpeg8_decode(frame, colorspace=space, outcolorspace=space, out=out)
    _check_shape(pixels.shape, dataset)
    return np.asarray(pixels)


def _threads(stream: bytes) -> int:
    """JPEG 2000 takes 0.1 s of a core for each megabyte, so one file is worth every core."""
    return min(cores(), 1 + len(stream) // BYTES_A_THREAD)


def _check_shape(shape: tuple[int, ...], dataset: Dataset) -> None:
    if shape[:2] != (dataset.Rows, dataset.Columns):
        raise UnreadableError("damaged DICOM file: its pixels are not of the size that it states")


def _with_sign(pixels: NDArray[Any], dataset: Dataset) -> NDArray[Any]:
    """JPEG streams hold bit patterns; the header says how many bits count, and whether they are signed."""
    if dataset.BitsAllocated == 16 and pixels.itemsize == 1:
        pixels = pixels.astype(np.int16)
    if pixels.dtype.kind == "i" and dataset.get("PixelRepresentation"):
        return pixels
    pixels = pixels.view(f"{'i' if dataset.get('PixelRepresentation') else 'u'}{pixels.itemsize}")
    unused = 8 * pixels.itemsize - dataset.BitsStored
    return pixels << unused >> unused if unused > 0 else pixels


def _bytes_a_pixel(dataset: Dataset) -> int:
    return int(dataset.SamplesPerPixel * -(-dataset.BitsAllocated // 8))
