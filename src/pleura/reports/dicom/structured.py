"""The structured report: TID 1500, with a group for each class and one for each region."""

from collections.abc import Iterator
from typing import Any

import highdicom as hd
from highdicom import sr
from numpy.typing import ArrayLike
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from pleura import __version__
from pleura.inference.heatmaps import Box
from pleura.inference.results import Finding, Outline, Result, SliceBox
from pleura.reports.dicom import codes as ours
from pleura.reports.dicom.study import Study, new_instance
from pleura.reports.nodules import nodules, seeks_nodules
from pleura.reports.overlays import drawn_boxes
from pleura.reports.urgency import is_alert
from pleura.wording import NOTICE

SERIES_NUMBER = 9001
LEGEND = (
    "No one has verified these findings. Absent means below the model's threshold, and rules nothing out. "
    "Not Evaluated means that the model does not assess the finding."
)


def structured_report(study: Study, result: Result) -> Dataset:
    device = sr.DeviceObserverIdentifyingAttributes(
        generate_uid(entropy_srcs=["Pleura", __version__, result.model]), "Pleura", model_name=result.model
    )
    [content] = sr.MeasurementReport(
        sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device)),
        ours.PROCEDURES.get(study.modality or "", codes.SCT.ImagingProcedure),
        [*(_decision(study, result, finding) for finding in result.findings), *_regions(study, result)],
    )
    comments: Dataset = sr.ContainerContentItem(ours.EVALUATIONS, relationship_type="CONTAINS")
    comments.ContentSequence = [
        sr.TextContentItem(codes.DCM.Comment, text, "CONTAINS")
        for text in (NOTICE, LEGEND, result.note)
        if text
    ]
    content.ContentSequence.append(comments)
    scheme = hd.coding_schemes.CodingSchemeIdentificationItem(
        ours.PRIVATE_SCHEME, name="Pleura's terms, and its models' own classes"
    )
    return study.adopt(
        sr.ComprehensiveSR(
            study.evidence(),
            content,
            series_instance_uid=hd.UID(),
            instance_number=1,
            is_complete=True,
            coding_schemes=[scheme],
            **new_instance(result.model, "findings", SERIES_NUMBER),
        )
    )


def _decision(study: Study, result: Result, finding: Finding) -> Any:
    """Only a positive class is the group's Finding, since many readers take that to be present."""
    code = ours.class_code(finding.name)
    figures = [_share(codes.DCM.Probability, finding.probability), _share(ours.THRESHOLD, finding.threshold)]
    frame, _ = study.locate([(0, 0)], finding.slice or 0)
    return sr.MeasurementsAndQualitativeEvaluations(
        **_tracked(result, finding.name),
        finding_type=code if finding.positive else None,
        measurements=figures if finding.reliable else None,
        qualitative_evaluations=[sr.QualitativeEvaluation(code, ours.DECISIONS[finding.decision])],
        source_images=None if result.slices else [sr.SourceImageForMeasurementGroup(*frame.reference)],
    )


def _regions(study: Study, result: Result) -> Iterator[Any]:
    """Of positive findings only: a viewer would draw any other as though it were there."""

    def region(name: str, code: Code, shape: Box | SliceBox | Outline, figures: list[Any]) -> Any:
        frame, points = study.locate(_closed(shape), None if isinstance(shape, Box) else shape.slice)
        kind = "POLYLINE" if len(points) > 1 else "POINT"
        return sr.PlanarROIMeasurementsAndQualitativeEvaluations(
            **_tracked(result, name),
            referenced_region=sr.ImageRegion(kind, points, sr.SourceImageForRegion(*frame.reference)),
            geometric_purpose=_purpose(shape) if len(points) > 1 else codes.DCM.Center,
            finding_type=code,
            measurements=figures,
        )

    if seeks_nodules(result):
        for nodule in (nodule for nodule in nodules(result) if nodule.positive):
            yield region(nodule.name, codes.SCT.Nodule, nodule.outline or nodule.box, _measured(nodule.box))
        return
    alerts = list(filter(is_alert, result.positives))
    for finding in alerts:
        for number, box in enumerate(drawn_boxes(finding), 1):
            yield region(f"{finding.name}, evidence {number}", ours.class_code(finding.name), box, [])
    for number, outline in enumerate(result.outlines if alerts else [], 1):
        yield region(f"Lesion {number}", codes.SCT.Lesion, outline, [])


def _measured(nodule: SliceBox) -> list[Any]:
    figures = [
        sr.Measurement(codes.SCT.Diameter, round(float(nodule.diameter_mm), 1), ours.MILLIMETRES),
        _share(codes.DCM.CertaintyOfFinding, nodule.score),
    ]
    if nodule.malignancy is not None:
        figures.append(_share(codes.DCM.ProbabilityOfCancer, nodule.malignancy))
    return figures


def _closed(shape: Box | SliceBox | Outline) -> ArrayLike:
    """A box runs along its pixels' outer edges, and an outline through their centres."""
    if isinstance(shape, Outline):
        return [(x + 0.5, y + 0.5) for x, y in [*shape.points, shape.points[0]]]
    left, top, right, bottom = shape.x, shape.y, shape.x + shape.width, shape.y + shape.height
    return [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]


def _purpose(shape: Box | SliceBox | Outline) -> Any:
    return codes.DCM.Outline if isinstance(shape, Outline) else codes.SCT.BoundedBy


def _share(name: Code, share: float) -> Any:
    return sr.Measurement(name, round(100 * float(share), 4), ours.PERCENT)


def _tracked(result: Result, name: str) -> dict[str, Any]:
    return {
        "tracking_identifier": sr.TrackingIdentifier(identifier=name),
        "algorithm_id": sr.AlgorithmIdentification(f"Pleura {result.model}", __version__),
    }
