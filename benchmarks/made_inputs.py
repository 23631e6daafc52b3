"""Inputs for the benchmarks, made from the real chest film in the pydicom-data package."""

import csv
from importlib.resources import files
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import encapsulate

import pleura
from pleura.imaging.canvas import resize, stretch
from pleura.imaging.discovery import image_files

SIDE = 224
FILM = Path(str(files("data_store") / "data" / "RG1_UNCR.dcm"))
SYNTAXES = {
    "uncompressed": uid.ExplicitVRLittleEndian,
    "lossless JPEG 2000": uid.JPEG2000Lossless,
    "lossy JPEG 2000": uid.JPEG2000,
}


def large_dicom(path: Path, side: int, kind: str) -> Path:
    """In 12 bits, with the grain that enlarging would smooth away, since decoders pay for it."""
    dataset = pydicom.dcmread(FILM)
    smooth = cv2.resize(dataset.pixel_array, (side, side), interpolation=cv2.INTER_LINEAR) / 8
    pixels = np.random.default_rng(0).normal(smooth, 8).clip(0, 4095).astype(np.uint16)
    dataset.set_pixel_data(pixels, dataset.PhotometricInterpretation, 12)
    dataset.WindowCenter, dataset.WindowWidth = dataset.WindowCenter / 8, dataset.WindowWidth / 8
    if SYNTAXES[kind].is_compressed:
        quality = {"level": 56, "reversible": False} if kind.startswith("lossy") else {"reversible": True}
        stream = imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", bitspersample=12, **quality)
        dataset.PixelData = encapsulate([bytes(stream)])
        dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
        dataset.file_meta.TransferSyntaxUID = SYNTAXES[kind]
    dataset.save_as(path)
    return path


def jpeg_films(folder: Path, count: int, originals: Path | None) -> list[Path]:
    """Each is bent and lit in its own way, so that they are no duplicates."""
    folder.mkdir()
    sources = image_files(originals)[:count] if originals else [FILM]
    films = [stretch(resize(pleura.read(source).pixels, SIDE, SIDE)).astype(np.float32) for source in sources]
    random, places = np.random.default_rng(0), np.indices((SIDE, SIDE), np.float32)[::-1]

    def swell(size: float) -> np.ndarray:
        return resize(random.normal(0, size, (6, 6)).astype(np.float32), SIDE, SIDE)

    paths = [folder / f"{number}.jpg" for number in range(count)]
    for number, path in enumerate(paths):
        film = films[number % len(films)]
        if number >= len(films):
            across, down = (axis + swell(4) for axis in places)
            film = cv2.remap(film, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT) + swell(6)
        cv2.imwrite(str(path), stretch(film))
    return paths


def labelled(films: list[Path], table: Path) -> Path:
    labels = np.random.default_rng(0).integers(0, 2, (len(films), 2)).tolist()
    rows = ([film, number, *labels[number]] for number, film in enumerate(films))
    return _written(table, ["path", "patient", "Effusion", "Mass"], *rows)


def masked(films: list[Path], table: Path) -> Path:
    mask = table.with_suffix(".png")
    cv2.imwrite(str(mask), cv2.circle(np.zeros((SIDE, SIDE), np.uint8), (70, 100), 20, [255], cv2.FILLED))
    return _written(table, ["path", "mask"], *([film, mask] for film in films))


def _written(table: Path, *rows: list) -> Path:
    with table.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return table
