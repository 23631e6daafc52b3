"""The headers of NIfTI, NRRD and MetaImage files, in one form."""

import gzip
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleura.imaging.formats import GZIP
from pleura.imaging.image import UnreadableError

MAX_TEXT_HEADER = 2**20
RAS_TO_LPS = np.array([-1, -1, 1])
MILLIMETRES = {"meter": 1000, "m": 1000, "cm": 10, "micron": 0.001, "um": 0.001}
METAIMAGE_TYPES = {
    "CHAR": "i1", "UCHAR": "u1", "SHORT": "i2", "USHORT": "u2", "INT": "i4", "UINT": "u4", "LONG": "i4",
    "ULONG": "u4", "LONG_LONG": "i8", "ULONG_LONG": "u8", "FLOAT": "f4", "DOUBLE": "f8",
}  # fmt: skip


@dataclass(frozen=True)
class Header:
    sizes: tuple[int, ...]
    """Fastest axis first."""
    dtype: np.dtype[Any]
    steps: NDArray[Any] | None
    """A row for each axis: the move to the next voxel, in DICOM's patient millimetres. None if unstated."""
    origin: NDArray[Any]
    file: Path
    start: int
    """Where in `file` the data begins."""
    compression: str | None = None
    skip: int = 0
    """Bytes before the voxels, counted after decompression; -1 if they are the last of the file."""
    slope: float = 1
    intercept: float = 0


def nifti_header(path: Path) -> Header:
    import nibabel

    with path.open("rb") as file:
        zipped = file.read(2) == GZIP
    with gzip.open(path) if zipped else path.open("rb") as stream:
        block = stream.read(540)
    kind = nibabel.Nifti2Header if block[4:7] == b"n+2" else nibabel.Nifti1Header
    header: Any = kind(block[: kind.sizeof_hdr], check=False)
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1  # old writers leave it 0
    affine = header.get_best_affine()[:3].T * RAS_TO_LPS * MILLIMETRES.get(header.get_xyzt_units()[0], 1)
    slope, intercept = header.get_slope_inter()
    return Header(
        header.get_data_shape(),
        header.get_data_dtype(),
        affine[:3] if header["sform_code"] or header["qform_code"] else None,
        affine[3],
        path,
        start=0,
        compression="gzip" if zipped else None,
        skip=max(header.get_data_offset(), kind.sizeof_hdr + 4),
        slope=slope or 1,
        intercept=intercept or 0,
    )


def nrrd_header(path: Path) -> Header:
    import nrrd

    text = _start_of(path)
    fields: dict[str, Any] = nrrd.read_header(text)
    fields = {key.replace(" ", ""): value for key, value in fields.items()}
    compressions = {"raw": None, "gzip": "gzip", "gz": "gzip"}
    if fields["encoding"] not in compressions or fields.get("lineskip"):
        raise UnreadableError(f"NRRD encoding '{fields['encoding']}' is not supported; raw and gzip are")
    space = fields.get("space", "").lower()
    letters = "".join(word[0] for word in space.split("-")) if "-" in space else space
    sizes, steps, origin = (
        fields["sizes"],
        fields.get("spacedirections"),
        fields.get("spaceorigin", np.zeros(3)),
    )
    if letters in ("lps", "ras", "las") and steps is not None:
        signs = np.array([1 if letter in "lps" else -1 for letter in letters])
        signs = signs * MILLIMETRES.get(fields.get("spaceunits", ["mm"])[0], 1)
        steps, origin = steps * signs, origin * signs
    elif len(sizes) > 2:
        steps = None
    file, start = (_beside(path, fields["datafile"]), 0) if "datafile" in fields else (path, text.tell())
    return Header(
        tuple(sizes.tolist()),
        nrrd.reader._determine_datatype(fields),
        steps,
        origin,
        file,
        start,
        compressions[fields["encoding"]],
        fields.get("byteskip", 0),
    )


def metaimage_header(path: Path) -> Header:
    text, fields = _start_of(path), {}
    for line in text:
        key, _, value = (part.strip() for part in line.decode().partition("="))
        fields[key] = value
        if key == "ElementDataFile":  # always the last
            break

    def numbers(*synonyms: str, default: Any = None) -> Any:
        return next((np.array(fields[key].split(), float) for key in synonyms if key in fields), default)

    def is_set(key: str) -> bool:
        return fields.get(key, "").lower() in ("true", "1")

    if fields.get("ElementNumberOfChannels", "1") != "1" or fields.get("BinaryData", "").lower() == "false":
        raise UnreadableError("MetaImage files with several channels, or voxels as text, are not supported")
    name, sizes = fields["ElementDataFile"], tuple(map(int, fields["DimSize"].split()))
    axes = len(sizes)
    directions = numbers("TransformMatrix", "Orientation", "Rotation", default=np.eye(axes))
    spacing = numbers("ElementSpacing", "ElementSize")
    order = ">" if is_set("BinaryDataByteOrderMSB") or is_set("ElementByteOrderMSB") else "<"
    file, start = (path, text.tell()) if name.upper() == "LOCAL" else (_beside(path, name), 0)
    return Header(
        sizes,
        np.dtype(order + METAIMAGE_TYPES[fields["ElementType"].removeprefix("MET_")]),
        None if spacing is None else directions.reshape(axes, axes) * spacing[:, None],
        numbers("Offset", "Origin", "Position", default=np.zeros(axes)),
        file,
        start,
        "zlib" if is_set("CompressedData") else None,
        int(fields.get("HeaderSize", 0)),
    )


def _start_of(path: Path) -> io.BytesIO:
    with path.open("rb") as file:
        return io.BytesIO(file.read(MAX_TEXT_HEADER))


def _beside(header: Path, name: str) -> Path:
    """A header may name no file outside its own folder."""
    file = header.parent / name
    if Path(name).is_absolute() or ".." in Path(name).parts or not file.is_file():
        raise UnreadableError(f"its data file '{name}' is not in the same folder")
    return file
