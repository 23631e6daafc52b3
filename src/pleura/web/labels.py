"""Reviews as a table that `pleura train` reads."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from pleura.classes import class_key
from pleura.reports.tables import write_csv
from pleura.web.reviews import Review, ruled_out

MASKED = "?"  # a blank would count as absent in a table that rejects nothing


class Row(NamedTuple):
    path: str
    image: str
    reviews: list[Review]


def by_slice(reviews: list[Review]) -> dict[int | None, list[Review]]:
    """An input's reviews, a row's worth each. Rejecting what is ruled out anyway makes no further row."""
    implied, rows = ruled_out(reviews), defaultdict(list)
    for review in reviews:
        if review.present or class_key(review.finding) not in implied:
            rows[review.slice].append(review)
    return rows


def spellings(reviews: Iterable[Review]) -> dict[str, str]:
    """One name for each class's key, whichever model named it."""
    return {class_key(name): name for name in sorted(_classes(reviews), reverse=True)}


def write_labels(file: Path, rows: Sequence[Row], names: dict[str, str], ambiguous: Collection[str]) -> None:
    """`ambiguous` are the paths that several images have."""
    columns = {"path": [_path(row, ambiguous=row.path in ambiguous) for row in rows]}
    if any(patients := [row.reviews[-1].patient for row in rows]):
        columns["patient"] = patients
    if all(labels := [_one_label(row.reviews) for row in rows]):
        columns["label"] = [names[class_key(label)] for label in labels]
    else:
        marks = [_marks(row.reviews) for row in rows]
        columns |= {
            names[key]: [row.get(key, MASKED) for row in marks] for key in sorted(set().union(*marks))
        }
    write_csv(file, list(columns), zip(*columns.values(), strict=True))


def _path(one: Row, *, ambiguous: bool) -> str:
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
    stated = {class_key(review.finding): str(int(review.present)) for review in reviews}
    return dict.fromkeys(ruled_out(reviews), "0") | stated


def _classes(reviews: Iterable[Review]) -> list[str]:
    return [name for review in reviews for name in (review.finding, *review.rivals * review.present)]
