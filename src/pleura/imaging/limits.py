"""Size limits, checked on headers before anything is decoded."""

from pleura.imaging.image import UnreadableError

MAX_PIXELS = 80_000_000  # a 43-cm detector at 0.1 mm has 18 million
MAX_IMAGE_BYTES = 512 * 2**20
MAX_DEFLATED_BYTES = 256 * 2**20  # a deflated DICOM file is inflated whole, header and all
MAX_VOLUME_BYTES = 2 * 2**30  # 4,096 slices of 512 px, or 1,024 of 1,024 px


def check_image_size(width: int, height: int, bytes_a_pixel: int = 1) -> None:
    if width < 1 or height < 1:
        raise UnreadableError(f"has no pixels ({width} x {height})")
    if width * height > MAX_PIXELS:
        raise UnreadableError(f"too large: {width:,} x {height:,} pixels, over the limit of {MAX_PIXELS:,}")
    check_bytes(width * height * bytes_a_pixel, MAX_IMAGE_BYTES)


def check_bytes(size: int, limit: int) -> None:
    if size > limit:
        raise UnreadableError(f"too large: {size / 2**20:,.0f} MiB, over the limit of {limit >> 20:,} MiB")
