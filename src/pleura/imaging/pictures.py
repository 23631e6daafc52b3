"""PNG, JPEG, TIFF, BMP, WebP and GIF."""

import logging
import math
import re
import struct
import warnings
from pathlib import Path
from typing import Any

import cv2
import imagecodecs
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.grey import to_grey
from pleura.imaging.image import Image, UnreadableError
from pleura.imaging.limits import MAX_IMAGE_BYTES, MAX_PIXELS, check_bytes, check_image_size

ORIENTATION_TAG = 274
PLAIN_PNG = {0: "mono", 2: "rgb", 6: "rgba"}  # by colour type
JPEG_FRAME_HEADERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")  # those that a length follows
# kornia-rs decodes PNG twice as fast as libpng, but holds the interpreter lock, so threads take turns.
FEW_CORES = cv2.getNumberOfCPUs() <= 2

# Remarks on metadata are of no use to the user, and real faults are raised.
warnings.filterwarnings("ignore", module=r"PIL\.")
for library in ("imagecodecs", "tifffile"):
    logging.getLogger(library).addHandler(logging.NullHandler())


def read_picture(path: Path, name: str) -> Image:
    check_bytes(path.stat().st_size, MAX_IMAGE_BYTES)
    decode = {"PNG": _png, "JPEG": _jpeg, "TIFF": _tiff}.get(name, _with_pillow)
    pixels, orientation = decode(path)
    return Image(_upright(to_grey(pixels), orientation))


def _upright(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Undo one of EXIF's eight orientations."""
    if orientation in (5, 6, 7, 8):
        pixels = cv2.transpose(pixels)
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return pixels if flip is None else cv2.flip(pixels, flip)


def _png(path: Path) -> tuple[NDArray[Any], int]:
    data = path.read_bytes()
    chunks = _png_chunks(data)
    width, height, depth, colour, _, _, interlaced = struct.unpack(">IIBBBBB", chunks[b"IHDR"])
    check_image_size(width, height, (8 if colour else 2) if depth == 16 else 4)
    if FEW_CORES and depth == 8 and colour in PLAIN_PNG and not interlaced and b"tRNS" not in chunks:
        import kornia_rs

        pixels = kornia_rs.io.decode_image_png_u8(data, (height, width), PLAIN_PNG[colour])
    else:
        pixels = imagecodecs.png_decode(data)
    return np.asarray(pixels), _exif_orientation(bytes(chunks.get(b"eXIf", b"")))


def _png_chunks(data: bytes) -> dict[bytes, memoryview]:
    """The first chunk of each kind."""
    chunks: dict[bytes, memoryview] = {}
    view, start = memoryview(data), 8
    while b"IEND" not in chunks:
        if start + 8 > len(data):
            raise UnreadableError("truncated PNG file")
        length, kind = struct.unpack_from(">I4s", data, start)
        if not kind.isalpha() or not (chunks or kind == b"IHDR"):
            raise UnreadableError("damaged PNG file")
        chunks.setdefault(kind, view[start + 8 : start + 8 + length])
        start += length + 12
    return chunks


def _jpeg(path: Path) -> tuple[NDArray[Any], int]:
    data, frame, exif, end = path.read_bytes(), b"", b"", 2
    while (marker := JPEG_MARKER.search(data, end)) and marker[0] != b"\xff\xda":
        end = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        segment = data[marker.end() + 2 : end]
        if marker[0][1] in JPEG_FRAME_HEADERS:
            frame = frame or segment
        elif segment.startswith(b"Exif\0"):
            exif = exif or segment
    if not marker or data.rfind(b"\xff\xd9") < end:  # libjpeg would fill in the rest with grey
        raise UnreadableError("truncated JPEG file")
    _, height, width, channels = struct.unpack_from(">BHHB", frame)
    check_image_size(width, height)
    if channels == 4:  # CMYK
        return _with_pillow(path)
    return imagecodecs.jpeg8_decode(data, outcolorspace="GRAYSCALE"), _exif_orientation(exif)


def _exif_orientation(block: bytes) -> int:
    if not block:
        return 1
    import PIL.Image

    exif = PIL.Image.Exif()
    try:
        exif.load(block)
    except (SyntaxError, struct.error):  # viewers, too, show such a picture as it is stored
        return 1
    return int(exif.get(ORIENTATION_TAG, 1))


def _tiff(path: Path) -> tuple[NDArray[Any], int]:
    """Pillow would cut 16-bit colour to 8 bits, and lets libtiff print."""
    import tifffile

    with path.open("rb") as stream, tifffile.TiffFile(stream) as file:
        if not file.pages:
            raise UnreadableError("truncated TIFF file")
        page = file.pages.first
        check_image_size(page.imagewidth, page.imagelength)
        check_bytes(max(page.nbytes, math.prod(page.chunks)), MAX_IMAGE_BYTES)
        _check_single(file.series[0].size // page.size * page.imagedepth)
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > file.filehandle.size:
            raise UnreadableError("truncated TIFF file")
        pixels = page.asarray(maxworkers=1)
        if page.axes.startswith("S"):
            pixels = np.moveaxis(pixels, 0, -1)
        kind = tifffile.PHOTOMETRIC(page.photometric).name
        if kind == "PALETTE" and page.colormap is not None:
            pixels = to_grey(page.colormap.T[None])[0][pixels]
        elif kind == "MINISWHITE":
            pixels = ~to_grey(pixels)
        elif kind == "SEPARATED":  # CMYK
            pixels = to_grey(~pixels[..., :3]) * (~pixels[..., 3]).astype(np.float32)
        elif kind == "YCBCR" and page.compression not in (6, 7):  # JPEG is decoded to RGB
            pixels = pixels[..., 0]
        elif kind not in ("MINISBLACK", "RGB", "YCBCR") or page.samplesperpixel > 4:
            raise UnreadableError(
                f"TIFF colours of kind {kind} in {page.samplesperpixel} channels are not read"
            )
        return pixels, int(page.tags.valueof(ORIENTATION_TAG, 1))


def _with_pillow(path: Path) -> tuple[NDArray[Any], int]:
    import PIL.Image

    try:
        with PIL.Image.open(path, formats=["JPEG", "BMP", "GIF", "WEBP"]) as picture:
            check_image_size(*picture.size)
            _check_single(getattr(picture, "n_frames", 1))
            pixels = np.array(picture.convert("RGBA" if picture.has_transparency_data else "L"))
            return pixels, picture.getexif().get(ORIENTATION_TAG, 1)
    except PIL.Image.DecompressionBombError as error:
        raise UnreadableError(f"too large: over the limit of {MAX_PIXELS:,} pixels") from error
    except PIL.UnidentifiedImageError as error:
        raise ValueError("its header cannot be read") from error


def _check_single(frames: int) -> None:
    if frames > 1:
        raise UnreadableError(f"holds {frames:,} frames, not one image")
