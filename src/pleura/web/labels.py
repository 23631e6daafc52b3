"""Reviews as a table that `pleura train` reads."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pleura.classes import class_key
from pleura.reports.tables import write_csv
from pleura.web.reviews import Review

MASKED = "?"  # a blank would count as absent in a table that rejects nothing


class Reviewed(NamedTuple):
    path: str
    image: str
    reviews: list[Review]


def write_labels(file: Path, images: Sequence[Reviewed]) -> None:
    """A row for each image that has a review. The others only tell which names are ambiguous."""
    owners = Counter(path for path, _ in {(one.path, one.image) for one in images})
    reviewed = [one for one in images if one.reviews]
    columns = {"path": [_path(one, ambiguous=owners[one.path] > 1) for one in reviewed]}
    if any(patients := [one.reviews[-1].patient for one in reviewed]):
        columns["patient"] = patients
    if all(labels := [_one_label(one.reviews) for one in reviewed]):
        columns["label"] = labels
    else:
        marks = [_marks(one.reviews) for one in reviewed]
        names = {class_key(name): name for one in reviewed for name in _classes(one.reviews)}
        columns |= {names[key]: [row.get(key, MASKED) for row in marks] for key in sorted(names)}
    write_csv(file, list(columns), zip(*columns.values(), strict=True))


def _path(one: Reviewed, *, ambiguous: bool) -> str:
    if ambiguous:  # training then lists the row as not found, and never labels the wrong image
        return f"{_path(one, ambiguous=False)} (one of several with this name: {one.image[:8]})"
    return one.path if one.path[0].isalnum() else f"./{one.path}"  # or it could pass for a formula


def _one_label(reviews: list[Review]) -> str:
    """The accepted class, if all that was reviewed are classes of its one-label model."""
    accepted = [review for review in reviews if review.present]
    if len(accepted) != 1 or not accepted[0].rivals:
        return ""
    own = set(map(class_key, _classes(accepted)))
    return accepted[0].finding if all(class_key(review.finding) in own for review in reviews) else ""


def _marks(reviews: list[Review]) -> dict[str, str]:
    """Accepting a class of a one-label model rules out its others."""
    ruled_out = {class_key(rival): "0" for review in reviews if review.present for rival in review.rivals}
    return ruled_out | {class_key(review.finding): str(int(review.present)) for review in reviews}


def _classes(reviews: list[Review]) -> list[str]:
    return [name for review in reviews for name in (review.finding, *review.rivals * review.present)]
