"""Single images as files, since training takes no volumes."""

from pathlib import Path

import numpy as np

from pleura.imaging.image import Image, Series, Volume


def image_files(source: Path | Series, image: Image | Volume) -> dict[int | None, Path]:
    """The file of each slice that has one to itself. That of a single image is under None."""
    if isinstance(source, Path):
        return {None: source} if isinstance(image, Image) else {}
    if not isinstance(image, Volume):
        return {}
    from pleura.imaging.dicom import plane_of
    from pleura.imaging.dicom_file import PIXEL_DATA, parse

    to_index = np.linalg.inv(image.affine)[0]
    files: dict[int | None, Path] = {}
    for path in source.files:
        plane = plane_of(parse(path, PIXEL_DATA - 1))
        if plane and np.abs(plane.steps @ to_index[:3]).max() < 0.01:  # a coronal file cuts across the slices
            files.setdefault(round(to_index @ [*plane.origin, 1]), path)  # of repeats, the one that was read
    return files


def slice_nrrd(volume: Volume, index: int) -> bytes:
    """With its Hounsfield units and pixel size, which a picture file would lose."""
    thickness, rows, columns = volume.spacing
    header = (
        "NRRD0004\ntype: int16\ndimension: 3\nspace: left-posterior-superior\n"
        f"sizes: {volume.width} {volume.height} 1\n"
        f"space directions: ({columns},0,0) (0,{rows},0) (0,0,{thickness})\n"
        "endian: little\nencoding: raw\n\n"
    )
    return header.encode() + bytes(volume.hu[index].astype("<i2").tobytes())
