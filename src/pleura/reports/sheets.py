"""What `pleura preprocess` writes: the images, a sheet of each one's steps, a table and a page."""

from dataclasses import asdict, dataclass
from pathlib import Path

import cv2
import numpy as np

from pleura.imaging.canvas import Pixels, resize
from pleura.imaging.discovery import NOT_INPUTS
from pleura.preprocessing.chain import IMPORTED_ONLY, Preprocessing
from pleura.reports.page import data_uri, jpeg, write_page
from pleura.reports.tables import write_csv
from pleura.storage import replacing

IMAGES, SHEETS = "images", "sheets"
MOST_SHOWN = 50
LEAST_PANEL, MOST_PANEL, CAPTION, GAP = 224, 512, 26, 6


@dataclass(frozen=True)
class Processed:
    path: str
    image: Path | None = None
    sheet: Path | None = None
    reason: str | None = None
    """Why the input has no image and no sheet."""


def prepare_folders(folder: Path) -> None:
    """Make them, marked so that no later search takes their pictures for films."""
    for name in (IMAGES, SHEETS):
        if (folder / name).exists():
            raise FileExistsError(f"{folder} already holds {name}; choose another folder")
    for name in (IMAGES, SHEETS):
        (folder / name).mkdir()
        (folder / name / NOT_INPUTS).touch()


def write_pictures(folder: Path, name: Path, steps: dict[str, Pixels]) -> tuple[Path, Path]:
    """The last step's image, and the sheet."""
    *_, last = steps.values()
    png = cv2.imencode(".png", last if last.ndim == 2 else _bgr(last))[1].tobytes()
    image, sheet = folder / IMAGES / f"{name}.png", folder / SHEETS / f"{name}.jpg"
    for path, content in ((image, png), (sheet, jpeg(np.hstack([_panel(*step) for step in steps.items()])))):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial:
            partial.write_bytes(content)
    return image, sheet


def write_index(folder: Path, results: list[Processed], chain: Preprocessing) -> None:
    def below(path: Path | None) -> str | None:
        return path.relative_to(folder).as_posix() if path else None

    rows = ((result.path, below(result.image), below(result.sheet), result.reason) for result in results)
    write_csv(folder / "results.csv", ("path", "image", "sheet", "reason"), rows)
    sheets = [(result.path, result.sheet) for result in results if result.sheet]
    spread = np.linspace(0, len(sheets) - 1, min(len(sheets), MOST_SHOWN), dtype=int)
    write_page(
        folder / "report.html",
        "sheets.html",
        settings={key: value for key, value in asdict(chain).items() if key not in IMPORTED_ONLY},
        done=len(sheets),
        shown=[(sheets[n][0], data_uri(sheets[n][1].read_bytes(), "image/jpeg")) for n in spread],
        reasons=[result.reason for result in results if result.reason],
    )


def _panel(caption: str, pixels: Pixels) -> Pixels:
    side = min(max(len(pixels), LEAST_PANEL), MOST_PANEL)
    panel = np.full((CAPTION + side, side + GAP, 3), 255, np.uint8)
    panel[CAPTION:, :side] = resize(_bgr(pixels), side, side)
    cv2.putText(panel, caption, (2, CAPTION - 8), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (48, 36, 27), 1, cv2.LINE_AA)
    return panel


def _bgr(pixels: Pixels) -> Pixels:
    return np.asarray(
        cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR if pixels.ndim == 2 else cv2.COLOR_RGB2BGR), np.uint8
    )
