"""A case as the page shows it."""

from typing import Any

from pleura.classes import class_key
from pleura.inference.heatmaps import TIGHT
from pleura.inference.results import Finding, Result, SliceBox
from pleura.reports.nodules import nodules
from pleura.reports.urgency import is_alert, urgency, weight
from pleura.web.reviews import Review, ruled_out
from pleura.web.worklist import Case
from pleura.wording import percent


def summary(case: Case, reviews: list[Review]) -> dict[str, Any]:
    """Its line in the worklist."""
    line = {"id": case.id, "name": case.input.name, "changed": case.changed, "run": case.run}
    line |= {"thumbnail": case.thumbnail, "reviews": len(reviews), "forced": case.force}
    if not (result := case.result):
        return line | {"status": "waiting", "urgency": 0, "positives": []}
    return line | {
        "status": result.status,
        "reason": result.reason,
        "slices": result.slices,
        "urgency": urgency(result),
        "assessed": any(finding.reliable for finding in result.findings),
        "positives": [_brief(finding) for finding in _ordered(result) if finding.positive],
    }


def detail(case: Case, reviews: list[Review]) -> dict[str, Any]:
    reviewed = {class_key(review.finding): review for review in reviews}
    result = case.result or Result(case.input.name, "error", "")
    findings = [
        _finding(result, found, reviewed.pop(class_key(found.name), None))
        | {"ruledOut": class_key(found.name) in ruled_out(reviews)}
        for found in _ordered(result)
    ]
    return summary(case, reviews) | {
        "model": result.model,
        "note": result.note,
        "findings": findings,
        "otherReviews": [{"name": review.finding, "present": review.present} for review in reviewed.values()],
        "nodules": [
            {**nodule.box._asdict(), "number": nodule.number, "cells": nodule.cells}
            for nodule in nodules(result)
        ],
        "outlines": [outline._asdict() for outline in result.outlines],
        "similar": [
            {"label": similar.label, "similarity": similar.similarity, "pictured": similar.path is not None}
            for similar in result.similar
        ],
    }


def _ordered(result: Result) -> list[Finding]:
    def order(finding: Finding) -> tuple[bool, bool, float]:
        urgent = weight(finding.name) if finding.positive else 1
        return not finding.reliable, not finding.positive, -urgent * finding.probability * finding.reliable

    return sorted(result.findings, key=order)


def _brief(finding: Finding) -> dict[str, Any]:
    named = {"name": finding.name, "key": class_key(finding.name)}
    return named | {"percent": percent(finding.probability), "alert": is_alert(finding)}


def _finding(result: Result, finding: Finding, review: Review | None) -> dict[str, Any]:
    # A film's negative finding has no boxes in the result, but the viewer shows where its map peaks.
    boxes = finding.boxes or (finding.heatmap.boxes() if finding.reliable and not result.slices else [])
    return _brief(finding) | {
        "probability": finding.probability,
        "threshold": finding.threshold,
        "thresholdPercent": percent(finding.threshold),
        "decision": finding.decision,
        "mapped": finding.reliable and (finding.slice is not None or not result.slices),
        "slice": finding.slice,
        "sliceProbabilities": finding.slice_probabilities,
        "boxes": [box._asdict() for box in boxes if isinstance(box, SliceBox) or box.level == TIGHT],
        "present": review.present if review else None,
        "reviewedSlice": review.slice if review else None,
    }
