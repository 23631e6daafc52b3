"""An audit's measurements as findings in plain words."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from pleura.classes import is_normal
from pleura.datasets.checks.audit import Audit, Finding
from pleura.datasets.checks.cues import origins
from pleura.datasets.splits import leak_groups
from pleura.wording import count

RARE_IMAGES = 30
FEWEST_FOR_A_PATTERN = 10
NEARLY_ALL = 0.95
SHIFT_STANDARD_ERRORS = 3
NAMES_SHOWN = 6


def concerns(audit: Audit) -> list[Finding]:
    checks = (_files, _leaks, _copies, _neighbours, _shortcuts, _confounds, _classes, _shift, _boxes)
    return sorted((found for check in checks for found in check(audit)), key=lambda f: f.severity == "note")


def _files(audit: Audit) -> Iterator[Finding]:
    if skipped := audit.manifest.skipped:
        message = f"{count(len(skipped), 'row')} cannot be used. The first: {skipped[0].reason}"
        yield Finding("skipped", "problem", message)
    if odd := audit.oddities:
        reasons = _listed(f"{why} ({n:,})" for why, n in Counter(why for _, why in odd).most_common())
        yield Finding("odd_images", "note", f"{count(len(odd), 'odd image')}: {reasons}.")


def _leaks(audit: Audit) -> Iterator[Finding]:
    flatters = "which flatters a test score"
    if shared := audit.patients_in_two_splits:
        message = f"The splits share {count(len(shared), 'patient')}, {flatters}: {_listed(shared)}."
        yield Finding("patients_in_two_splits", "problem", message)
    for kind, noun, groups in (
        ("duplicates_across_splits", "copied picture", audit.duplicates.copies),
        ("neighbours_across_splits", "near-identical set", audit.duplicates.neighbours),
    ):
        if leaks := sum(audit.spans("split", rows) for rows in groups):
            yield Finding(kind, "problem", f"The splits share {count(leaks, noun)}, {flatters}.")
    if unknown := int((audit.manifest.patients == "").sum()):
        whom = "any image" if unknown == len(audit.films) else count(unknown, "image")
        message = (
            f"There is no patient id for {whom}. One patient's images may then land in both training and "
            "test data; only copies and neighbouring slices can be kept together."
        )
        yield Finding("no_patient_ids", "note", message)


def _copies(audit: Audit) -> Iterator[Finding]:
    if not (copies := audit.duplicates.copies):
        return
    exact = sum(len(set(audit.films.digests[rows])) == 1 for rows in copies)
    message = (
        f"{sum(map(len, copies)):,} images are copies of {count(len(copies), 'picture')} "
        f"({exact:,} exact, {len(copies) - exact:,} altered)."
    )
    yield Finding("duplicates", "note", message)
    if number := sum(audit.spans("label", rows) for rows in copies):
        message = f"The copies of {count(number, 'picture')} have conflicting labels."
        yield Finding("duplicates_with_conflicting_labels", "problem", message)
    if number := sum(audit.spans("source", rows) for rows in copies):
        message = f"The sources are not independent: they share {count(number, 'picture')}."
        yield Finding("duplicates_across_sources", "problem", message)
    if number := sum(audit.spans("patient", rows) for rows in copies):
        message = f"The copies of {count(number, 'picture')} are filed under different patients."
        yield Finding("duplicates_across_patients", "problem", message)


def _neighbours(audit: Audit) -> Iterator[Finding]:
    if not (groups := audit.duplicates.neighbours):
        return
    rows = np.concatenate(groups)
    message = (
        f"{len(rows):,} images fall into {count(len(groups), 'near-identical set')}, such as neighbouring "
        f"slices of a scan or a film with and without a caption; the largest has {max(map(len, groups)):,}. "
        "A random split would tear them apart and flatter the test score."
    )
    unprotected = (audit.manifest.patients[rows] == "").sum() > 0.05 * len(audit.films)
    yield Finding("neighbours", "problem" if unprotected else "note", message)

    is_slice = np.isin(np.arange(len(audit.films)), rows)
    present = zip(audit.manifest.classes, (audit.manifest.labels == 1).T, strict=True)
    shares = {name: is_slice[has].mean() for name, has in present if has.sum() >= FEWEST_FOR_A_PATTERN}
    slices = [f"{name} ({share:.0%})" for name, share in shares.items() if share > 0.8]
    if slices and min(shares.values()) < 0.05:
        message = f"Slices of scans, most likely CT, make up {_listed(slices)}; some classes have few."
        yield Finding("confounded_class", "problem", message)


def _shortcuts(audit: Audit) -> Iterator[Finding]:
    for shortcut in audit.shortcuts:
        if shortcut.above_chance:
            strong = max(shortcut.by_class.values()) >= 0.8
            yield Finding("shortcut", "problem" if strong else "note", shortcut.summary)


def _confounds(audit: Audit) -> Iterator[Finding]:
    """Classes that come from one place, and proportions that belong to one class."""
    present = dict(zip(audit.manifest.classes, (audit.manifest.labels == 1).T, strict=True))
    present = {name: rows for name, rows in present.items() if FEWEST_FOR_A_PATTERN <= rows.sum() < len(rows)}
    for cue, column in origins(audit.films).items():
        confined = defaultdict(list)
        for name, rows in present.items():
            [(value, number)] = Counter(column[rows]).most_common(1)
            if value and number >= NEARLY_ALL * rows.sum() and (column[~rows] == value).mean() < 0.75:
                confined[value, "All" if number == rows.sum() else "Nearly all"].append(name)
        for (value, most), names in confined.items():
            message = (
                f"{most} images of {_listed(names)} come from one {cue}, {value}: "
                f"a model can learn the {cue} in place of the disease."
            )
            yield Finding("confounded_class", "problem", message)

    is_square = audit.films.sizes[:, 0] == audit.films.sizes[:, 1]
    for shape, shaped in (("square", is_square), ("non-square", ~is_square)):
        for name, rows in present.items():
            both, all_shaped = (rows & shaped).sum(), shaped.sum()
            if both >= max(2 * FEWEST_FOR_A_PATTERN, NEARLY_ALL * all_shaped) and rows.mean() < 0.75:
                message = (
                    f"{both:,} of the {all_shaped:,} {shape} images are {name}: the shape gives it away."
                )
                yield Finding("confounded_class", "problem", message)


def _classes(audit: Audit) -> Iterator[Finding]:
    if not audit.classes:
        yield Finding("no_labels", "note", "There are no labels, so only the images were checked.")
    elif len(audit.classes) == 1 and audit.manifest.exclusive:
        yield Finding("one_class", "note", "All images are of one class; training needs another beside it.")
    to_learn = {name: n["splits"].get("train", n["images"]) for name, n in audit.classes.items()}
    if rare := [f"{name} ({number})" for name, number in to_learn.items() if number < RARE_IMAGES]:
        images = "training images" if "train" in audit.splits else "images"
        yield Finding("rare_classes", "note", f"Too few {images} to learn from reliably: {_listed(rare)}.")
    if untested := [name for name, n in audit.classes.items() if n["splits"].get("test") == 0]:
        yield Finding("untested_classes", "problem", f"The test split has no image of {_listed(untested)}.")


def _shift(audit: Audit) -> Iterator[Finding]:
    manifest = audit.manifest
    diseases = [not is_normal(name) for name in manifest.classes]
    if not ({"train", "test"} <= set(audit.splits) and any(diseases)):
        return
    sick = (manifest.labels[:, diseases] == 1).any(1)
    parts = [manifest.splits == part for part in ("train", "test")]
    train, test = (sick[rows].mean() for rows in parts)
    patients = leak_groups(manifest.patients)
    luck = np.sqrt(sick.var() * sum(1 / len(set(patients[rows])) for rows in parts))
    if abs(test - train) > max(0.05, SHIFT_STANDARD_ERRORS * luck):
        message = (
            f"The test split is {'sicker' if test > train else 'healthier'} than the training split: "
            f"{test:.0%} of its images have a finding, against {train:.0%}. Probabilities and thresholds "
            "fitted on one will be off on the other, and figures will not compare with other splits'."
        )
        yield Finding("split_shift", "note", message)


def _boxes(audit: Audit) -> Iterator[Finding]:
    manifest = audit.manifest
    parts = [
        part for path, part in zip(manifest.paths, manifest.splits, strict=True) if path in manifest.boxes
    ]
    if len(audit.splits) > 1 and len(set(parts)) == 1 and parts[0]:
        so = "they can test localisation, but not teach it" if parts[0] == "test" else "no test can use them"
        message = f"All boxes, on {count(len(parts), 'image')}, are in the {parts[0]} split: {so}."
        yield Finding("boxes_in_one_split", "note", message)


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + more
