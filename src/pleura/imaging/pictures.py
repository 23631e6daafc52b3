"""PNG, JPEG, TIFF, BMP, WebP and GIF."""

import io
import logging
import struct
import warnings
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.grey import to_grey
from pleura.imaging.image import Image, UnreadableError
from pleura.imaging.limits import MAX_IMAGE_BYTES, check_bytes, check_image_size

ORIENTATION_TAG = 274
PLAIN_PNG = {0: "mono", 2: "rgb", 6: "rgba"}  # by colour type
# kornia-rs decodes PNG twice as fast as libpng, but holds the interpreter lock, so threads take turns.
FEW_CORES = cv2.getNumberOfCPUs() <= 2

# Remarks on metadata are of no use to the user, and real faults are raised.
warnings.filterwarnings("ignore", module=r"PIL\.")
for library in ("imagecodecs", "tifffile"):
    logging.getLogger(library).addHandler(logging.NullHandler())


def read_picture(path: Path, name: str) -> Image:
    check_bytes(path.stat().st_size, MAX_IMAGE_BYTES)
    decode = {"PNG": _png, "TIFF": _tiff}.get(name, _with_pillow)
    pixels, orientation = decode(path.read_bytes())
    return Image(_upright(to_grey(pixels), orientation))


def _upright(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Undo one of EXIF's eight orientations."""
    if orientation in (5, 6, 7, 8):
        pixels = cv2.transpose(pixels)
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return pixels if flip is None else cv2.flip(pixels, flip)


def _png(data: bytes) -> tuple[NDArray[Any], int]:
    chunks = _png_chunks(data)
    width, height, depth, colour, _, _, interlaced = struct.unpack(">IIBBBBB", chunks[b"IHDR"])
    check_image_size(width, height, (8 if colour else 2) if depth == 16 else 4)
    if FEW_CORES and depth == 8 and colour in PLAIN_PNG and not interlaced and b"tRNS" not in chunks:
        import kornia_rs

        pixels = kornia_rs.io.decode_image_png_u8(data, (height, width), PLAIN_PNG[colour])
    else:
        import imagecodecs

        pixels = imagecodecs.png_decode(data)
    return np.asarray(pixels), _exif_orientation(bytes(chunks[b"eXIf"])) if b"eXIf" in chunks else 1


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


def _exif_orientation(block: bytes) -> int:
    import PIL.Image

    exif = PIL.Image.Exif()
    exif.load(block)
    return int(exif.get(ORIENTATION_TAG, 1))


def _tiff(data: bytes) -> tuple[NDArray[Any], int]:
    """Pillow would cut 16-bit colour to 8 bits, and lets libtiff print."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        if not file.pages:
            raise UnreadableError("truncated TIFF file")
        page = file.pages.first
        check_image_size(
            page.imagewidth, page.imagelength, page.nbytes // max(1, page.size // page.samplesperpixel)
        )
        _check_single(file.series[0].size // page.size * page.imagedepth)
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > len(data):
            raise UnreadableError("truncated TIFF file")
        pixels = page.asarray(maxworkers=1)
        if page.axes.startswith("S"):
            pixels = np.moveaxis(pixels, 0, -1)
        kind = tifffile.PHOTOMETRIC(page.photometric).name
        if kind == "PALETTE" and page.colormap is not None:
            pixels = to_grey(page.colormap.T[None])[0][pixels]
        elif kind == "MINISWHITE":
            pixels = ~to_grey(pixels)
        elif kind == "SEPARATED":
            pixels = _cmyk_to_grey(pixels)
        elif kind == "YCBCR" and page.compression not in (6, 7):  # JPEG is decoded to RGB
            pixels = pixels[..., 0]
        elif kind not in ("MINISBLACK", "RGB", "YCBCR") or page.samplesperpixel > 4:
            raise UnreadableError(
                f"TIFF colours of kind {kind} in {page.samplesperpixel} channels are not read"
            )
        return pixels, int(page.tags.valueof(ORIENTATION_TAG, 1))


def _cmyk_to_grey(inks: NDArray[Any]) -> NDArray[Any]:
    return cv2.multiply(to_grey(~inks[..., :3]), to_grey(~inks[..., 3]), scale=1 / np.iinfo(inks.dtype).max)


def _with_pillow(data: bytes) -> tuple[NDArray[Any], int]:
    import PIL.Image

    try:
        picture = PIL.Image.open(io.BytesIO(data), formats=["JPEG", "BMP", "GIF", "WEBP"])
    except PIL.Image.DecompressionBombError as error:
        raise UnreadableError(f"too large: {error}") from error
    except PIL.UnidentifiedImageError as error:
        raise ValueError("its header cannot be read") from error
    check_image_size(*picture.size)
    if picture.format != "MPO":  # a camera's JPEG, followed by previews
        _check_single(getattr(picture, "n_frames", 1))
    picture.draft("L", None)  # a JPEG's colours need no decoding
    mode = "RGBA" if picture.has_transparency_data else "L"
    pixels = np.array(picture if picture.mode == mode else picture.convert(mode))
    return pixels, picture.getexif().get(ORIENTATION_TAG, 1)


def _check_single(frames: int) -> None:
    if frames > 1:
        raise UnreadableError(f"holds {frames:,} frames, not one image")
