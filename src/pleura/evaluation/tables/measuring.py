"""A table's scores laid beside the data's labels, and measured."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pleura.datasets.cache import decode
from pleura.datasets.checks.duplicates import find_duplicates
from pleura.datasets.loading.rows import skip
from pleura.datasets.loading.table import Table, read_table
from pleura.datasets.manifest import Manifest, Rows, Strings
from pleura.datasets.splits import leak_groups
from pleura.errors import PleuraError
from pleura.evaluation.metrics import Scores
from pleura.evaluation.scoring import Evaluation, figures_of
from pleura.evaluation.tables.names import match_names
from pleura.evaluation.tables.reading import Column, Numbers, image_names, is_binary, read_columns
from pleura.evaluation.unseen import chosen_split
from pleura.preprocessing.chain import Preprocessing

EVEN_ODDS = 0.5
ROUNDING = 0.02  # how far from 1 the probabilities of exclusive classes may sum


def measure_table(file: Path, data: Manifest, split: str | None, threshold: float | None) -> Evaluation:
    """Images that the table does not score are skipped by name. Nothing is fitted to the labels."""
    if threshold is not None and not np.isfinite(threshold):
        raise PleuraError(f"The threshold must be a finite number, not {threshold}.")
    manifest, split = chosen_split(data, split)
    table = read_table(file)
    columns, names = read_columns(table, data.classes), image_names(table)
    matched = match_names(names, data.paths, file)
    numbers = {path: number for number, path in enumerate(dict.fromkeys(manifest.paths))}
    images = np.array([numbers.get(matched.get(name, ""), -1) for name in names])
    answers = np.stack(
        [_by_image(table, name, own, images, len(numbers)) for name, own in columns.items()], 2
    )

    def answers_of(paths: Strings) -> Numbers:
        return answers[:, [numbers[path] for path in paths]]

    unscored = np.isnan(answers_of(manifest.paths)[0]).all(axis=1)
    if unscored.all():
        raise PleuraError(
            f"{file} scores no image of {data.name}, split {split}. Its first is {names[0]!r}, and the "
            f"data's is {manifest.paths[0]}." + " --split chooses another split." * bool(matched)
        )
    reasons = dict(zip(map(matched.get, names), table.column("reason"), strict=True))
    manifest = skip(
        manifest,
        unscored,
        lambda path: f"{path} has no score in {file.name}. {reasons.get(path, '')}".strip(),
    )
    manifest, groups = _grouped(manifest)
    values, calls = answers_of(manifest.paths)
    labels = manifest.labels[:, [data.classes.index(name) for name in columns]]
    if ((values == labels) | np.isnan(labels)).all():
        raise PleuraError(f"{file} holds the labels themselves. Head each column of scores `CLASS score`.")
    blank = (np.isnan(values) & ~np.isnan(labels)).sum(axis=0).tolist()
    exclusive = data.exclusive and len(columns) == len(data.classes) > 1
    scores, rule = _decided(columns, labels, values, calls, threshold, exclusive=exclusive)
    lost = (name or f"line {table.lines[row]}" for row, name in enumerate(names) if name not in matched)
    metrics = {
        "model": file.name,
        "fingerprint": None,
        "training_known": False,
        "left_out": {"images": 0, "patients": 0},
        "would_be_refused": [],
        "table": {
            "probabilities": scores.calibrated,
            "calls": rule,
            "unmatched": list(dict.fromkeys(lost)),
            "in_other_splits": len(set(matched.values()) - numbers.keys()),
            "blank": {name: count for name, count in zip(columns, blank, strict=True) if count},
        },
        **figures_of(scores, manifest, groups, split, {}, manifest.details),
    }
    return Evaluation(metrics, scores, manifest, [[]] * len(manifest), groups)


def _by_image(table: Table, name: str, column: Column, images: Rows, count: int) -> Numbers:
    """(2, images): a class's scores and calls. `images` has each row's image, or -1."""
    given = np.stack([column.scores, column.scores * np.nan if column.calls is None else column.calls])
    used = (images[column.rows] >= 0) & ~np.isnan(column.scores)
    rows, given = column.rows[used], given[:, used]
    placed = np.full((2, count), np.nan)
    placed[:, images[rows]] = given
    if not (agrees := np.isclose(placed[:, images[rows]], given, 0, 0, equal_nan=True).all(axis=0)).all():
        first = rows[agrees.argmin()]
        last = table.lines[rows[images[rows] == images[first]][-1]]
        raise table.error(first, f"line {last} scores the same image for {name} differently. Remove one.")
    if column.calls is not None and np.isnan(given[1]).any():
        raise table.error(rows[np.isnan(given[1]).argmax()], f"{name} has a score, but its call is blank.")
    return placed


def _grouped(manifest: Manifest) -> tuple[Manifest, Rows]:
    """What the intervals resample. Only where patient ids are missing are images read, to find copies."""
    if manifest.has_patient_ids:
        return manifest, leak_groups(manifest.patients)
    films = decode(manifest, Preprocessing())
    modality = {"modality": films.known_modalities}
    manifest = replace(films.manifest, details=films.manifest.details | modality)
    return manifest, find_duplicates(films).groups(manifest.patients)


def _decided(
    columns: Mapping[str, Column],
    labels: NDArray[np.float32],
    values: Numbers,
    calls: Numbers,
    threshold: float | None,
    *,
    exclusive: bool,
) -> tuple[Scores, str | None]:
    """The scores with their calls, and what those are. A label without a score is masked."""
    blank, values = np.isnan(values), np.nan_to_num(values)
    bounded = bool(((values >= 0) & (values <= 1)).all())
    if bounded and threshold is not None and threshold > 1:
        raise PleuraError(f"The scores run from 0 to 1, so none reaches {threshold:g}. Write 40% as 0.4.")
    exclusive &= not blank.any() and (not bounded or bool((abs(values.sum(axis=1) - 1) <= ROUNDING).all()))
    reliable = [True] * len(columns)
    if threshold is None and not np.isnan(calls[~blank]).any():
        positive, rule = calls == 1, "the table's own"
        reliable = [column.reliable for column in columns.values()]
    elif threshold is None and exclusive:
        positive, rule = np.arange(len(columns)) == values.argmax(axis=1, keepdims=True), "the highest score"
    elif threshold is None and not bounded:
        positive, rule = np.zeros_like(blank), None
    else:
        threshold = EVEN_ODDS if threshold is None else threshold
        positive, rule = (values >= threshold) & ~blank, f"scores of {threshold:g} or more"
    scores = Scores(
        classes=list(columns),
        reliable=reliable,
        labels=np.where(blank, np.nan, labels),
        probabilities=np.where(blank, np.nan, values),
        positive=positive,
        exclusive=exclusive and bool((positive.sum(axis=1) <= 1).all()),
        calibrated=bounded and not is_binary(values),
        decided=rule is not None,
    )
    return scores, rule
