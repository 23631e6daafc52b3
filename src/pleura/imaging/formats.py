"""A file's format, told from its first bytes."""

import re
import zlib
from pathlib import Path

HEAD_BYTES = 1024
SIGNATURES = {
    # First, since a DICOM preamble may hold a TIFF header.
    "DICOM": rb".{128}DICM",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "JPEG": rb"\xff\xd8\xff",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "BMP": rb"BM.{12}[\x0c-\x7c]\0\0\0",
    "WebP": rb"RIFF.{4}WEBP",
    "GIF": rb"GIF8[79]a",
    "NIfTI": rb".{344}n\+1\0|.{4}n\+2\0",
    "NRRD": rb"NRRD000",
    "MetaImage": rb"(?:\w+ *=[^\n]*\n)*?NDims *=",
}
# With no preamble, a file starts at an early element of group 2 or 8: a tag, then a type or a short length.
BARE_DICOM = rb"(?:[\x02\x08]\0[\0-\x20]\0|\0\x08\0[\0-\x20])(?:UL|OB|CS|UI|DA|TM|SQ|.\0\0\0)"
PATTERNS = [
    (name, re.compile(rule, re.DOTALL)) for name, rule in [*SIGNATURES.items(), ("DICOM", BARE_DICOM)]
]
GZIP = b"\x1f\x8b"


def format_of(path: Path) -> str | None:
    """A key of SIGNATURES, or None for anything else."""
    with path.open("rb", buffering=0) as file:
        head = file.read(HEAD_BYTES)
    name = _match(head)
    if name is None and head.startswith(GZIP):
        try:
            return "NIfTI" if _match(zlib.decompressobj(31).decompress(head, HEAD_BYTES)) == "NIfTI" else None
        except zlib.error:
            return None
    return name


def _match(head: bytes) -> str | None:
    return next((name for name, pattern in PATTERNS if pattern.match(head)), None)
