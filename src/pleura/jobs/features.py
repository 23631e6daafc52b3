"""`pleura features`."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from decimal import Decimal
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pleura.errors import PleuraError
from pleura.imaging.image import UnreadableError
from pleura.imaging.reader import read_image
from pleura.jobs.feature_inputs import Region, regions_of
from pleura.parallel import cores, thread_map
from pleura.progress import track
from pleura.radiomics import filters
from pleura.radiomics.features import FAMILIES, FeatureSettings, extract
from pleura.radiomics.grids import Grid, read_grid
from pleura.radiomics.masks import read_mask
from pleura.reports.tables import write_csv

if TYPE_CHECKING:
    from pleura.inference.lesion_model import LesionModel
    from pleura.inference.model import Model

MAX_THREADS = 4  # each may hold a volume
LIBRARIES = ("pleura", "numpy", "scipy", "numba", "scikit-image")
OUTCOME = ("status", "reason", "dimensions", "length_unit", "intensity_unit", "spacing_mm")

PathLike = str | os.PathLike[str]
Row = dict[str, Any]


@dataclass(frozen=True)
class FeatureTable:
    rows: list[Row]
    """All have the same keys, with None for a blank: `pandas.DataFrame(table.rows)` takes them."""
    failures: list[str]
    """A sentence for each input that could not be used."""

    def lines(self) -> Iterator[list[Any]]:
        """The header, then the rows."""
        yield list(self.rows[0])
        yield from ([_as_number(cell) for cell in row.values()] for row in self.rows)


def features(
    data: PathLike,
    *,
    mask: PathLike | None = None,
    model: "Model | PathLike | None" = None,
    force: bool = False,
    label: int | None = None,
    settings: FeatureSettings | Mapping[str, Any] | None = None,
    out: PathLike | None = None,
) -> FeatureTable:
    """Radiomics features, a row for each image and mask. A row that fails has its reason.

    `data` is a table with a `mask` column, or one image, volume or series with `mask`. With `model`, a dgcnn
    model draws the masks, and with `force` even on images that it refuses or calls normal. `label` picks one
    value of a mask that has several. `out` is a new CSV file.
    """
    if not all(isinstance(given, str | os.PathLike) for given in (data, "" if mask is None else mask)):
        raise PleuraError(
            "features takes the paths of files. For arrays, call "
            "pleura.radiomics.features.extract(values, mask, spacing)."
        )
    chosen = settings if isinstance(settings, FeatureSettings) else FeatureSettings.configured(settings or {})
    if model is not None and (mask is not None or label is not None):
        raise PleuraError("--model draws its own masks, so it takes no --mask or --label.")
    regions = regions_of(data, mask)
    if model is None and regions[0].mask is None:
        raise PleuraError(
            f"{os.fspath(data)} comes with no masks. Give a table a column `mask`, give one image or "
            "series --mask FILE, or let a dgcnn model draw them with --model."
        )
    _check_new(out)
    segmenter = None if model is None else _segmenter(model)

    def mask_of(region: Region, grid: Grid) -> NDArray[np.bool_]:
        if segmenter:
            return _drawn(segmenter, region, force)
        assert region.mask
        return read_mask(str(region.mask.path()), grid, label=label)

    outcomes = _measure(regions, mask_of, chosen)
    provenance = asdict(chosen) | {"families": " ".join(chosen.families), "label": label}
    provenance |= {"bin_count": None} if chosen.bin_width else {}
    provenance = {f"setting_{key}": value for key, value in provenance.items()}
    provenance |= {f"version_{name.replace('-', '_')}": version(name) for name in LIBRARIES}
    names = dict.fromkeys(key for outcome in outcomes for key in outcome if key not in OUTCOME)
    blank = dict.fromkeys([*OUTCOME, *sorted(names, key=lambda key: FAMILIES.index(key.split("_")[0]))])
    own = {"path", "mask", *blank, *provenance}
    rows: list[Row] = [
        {"path": region.image.name, "mask": f"model {segmenter.name}" if segmenter else _name(region)}
        | {f"input_{key}" if key in own else key: cell for key, cell in region.cells.items()}
        | (blank | outcome | provenance)
        for region, outcome in zip(regions, outcomes, strict=True)
    ]
    failures = [_sentence(row["path"], row["reason"]) for row in rows if row["reason"]]
    return _saved(FeatureTable(rows, failures), out)


def compare_filters(data: PathLike, *, out: PathLike | None = None) -> FeatureTable:
    """Each filter's mean SSI and SMPI over the images of `data`, and over every slice of its volumes."""
    files = list(dict.fromkeys(region.image for region in regions_of(data)))
    _check_new(out)
    failures, used = [], 0

    def slices() -> Iterator[NDArray[Any]]:
        nonlocal used
        for file in track(files, "Comparing filters", len(files)):
            try:
                values = read_grid(file.path()).values
                if not np.isfinite(values).all():
                    raise PleuraError("holds NaN or infinite values")
            except (UnreadableError, PleuraError) as error:
                failures.append(_sentence(file.name, str(error)))
                continue
            for plane in values.reshape(-1, *values.shape[-2:]):
                used += bool(plane.min() < plane.max())
                yield plane
        if failures and not used:
            raise PleuraError(f"No image can be used. {failures[0]}")

    scores = filters.compare_filters(slices())
    rows = [
        {"filter": kind, **{name: round(value, 6) for name, value in indices.items()}, "images": used}
        for kind, indices in scores.items()
    ]
    return _saved(FeatureTable(rows, failures), out)


def _measure(
    regions: list[Region], mask_of: Callable[[Region, Grid], NDArray[np.bool_]], settings: FeatureSettings
) -> list[Row]:
    """Each region's outcome. An image is read once, however many masks it has."""
    by_image = defaultdict(list)
    for index, region in enumerate(regions):
        by_image[region.image].append(index)

    def work(indices: list[int]) -> dict[int, Row]:
        image = cache(lambda: read_grid(regions[indices[0]].image.path()))
        return {index: outcome(regions[index], image) for index in indices}

    def outcome(region: Region, image: Callable[[], Grid]) -> Row:
        try:
            grid = image()
            found = extract(grid.values, mask_of(region, grid), grid.spacing, settings)
        except (UnreadableError, PleuraError) as error:
            return {"status": "error", "reason": str(error)}
        spacing = grid.spacing and " x ".join(f"{step:g}" for step in reversed(grid.spacing))
        about = ("ok", None, grid.values.ndim, "mm" if spacing else "pixel", grid.unit, spacing)
        return dict(zip(OUTCOME, about, strict=True)) | found

    done = track(thread_map(work, by_image.values(), min(cores(), MAX_THREADS)), "Measuring", len(by_image))
    outcomes = {index: row for part in done for index, row in part.items()}
    return [outcomes[index] for index in range(len(regions))]


def _segmenter(model: "Model | PathLike") -> "LesionModel":
    from pleura.inference.lesion_model import LesionModel
    from pleura.inference.loading import load

    loaded = load(model) if isinstance(model, str | os.PathLike) else model
    if not isinstance(loaded, LesionModel):
        raise PleuraError(f"The model {loaded.name} has no segmenter. Use one trained with --recipe dgcnn.")
    return loaded


def _drawn(segmenter: "LesionModel", region: Region, force: bool) -> NDArray[np.bool_]:
    image = read_image(region.image.path())
    result = None if force else segmenter.examine_image(region.image.name, image, "positive", force=False)
    if result and result.reason:
        raise PleuraError(f"{result.reason} --force measures it all the same.")
    if (lesion := segmenter.segment(image, force=force)).reason:
        raise PleuraError(lesion.reason)
    if result and not result.outlines:
        raise PleuraError("The model calls it normal. --force measures its likeliest region all the same.")
    return lesion.mask


def _name(region: Region) -> str | None:
    return region.mask.name if region.mask else None


def _sentence(name: str, reason: str) -> str:
    return reason if name in reason else f"{name}: {reason}"


def _as_number(cell: Any) -> Any:
    """A label such as -1 is no formula, and needs no guard against one."""
    return (
        Decimal(cell) if isinstance(cell, str) and re.fullmatch(r"-[1-9]\d*(\.\d+)?|-0\.\d+", cell) else cell
    )


def _check_new(out: PathLike | None) -> None:
    if out is not None:
        if os.path.lexists(Path(out)):
            raise FileExistsError(f"{Path(out)} exists; choose another name for the table")
        Path(out).parent.mkdir(parents=True, exist_ok=True)


def _saved(table: FeatureTable, out: PathLike | None) -> FeatureTable:
    if out is not None:
        _check_new(out)
        lines = table.lines()
        write_csv(Path(out), next(lines), lines)
    return table
