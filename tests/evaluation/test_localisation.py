import numpy as np
import pytest

from pleura.evaluation.localisation import Case, box_metrics, overlaps

LEFT, RIGHT = [0.1, 0.1, 0.2, 0.2], [0.6, 0.1, 0.2, 0.2]


def case(finding, patient, truth, *predicted):
    return Case(finding, patient, np.array([truth]), np.reshape(predicted, (-1, 4)))


def test_iobb_is_the_overlap_over_the_predicted_area():
    found = overlaps(np.array([[0.0, 0, 2, 2], [9, 9, 1, 1]]), np.array([[1.0, 0, 4, 4]]))
    assert found["iou"] == pytest.approx([2 / 18, 0])
    assert found["iobb"] == pytest.approx([2 / 4, 0])


def test_hits_and_false_boxes_are_means_over_findings():
    cases = [
        case("a", 0, LEFT, LEFT),
        case("a", 1, LEFT, RIGHT, LEFT),
        case("a", 2, LEFT),
        case("b", 3, RIGHT, RIGHT),
    ]
    measured = box_metrics(cases)
    figures = {name: value["mean"]["value"] for name, value in measured["iou"]["0.5"].items()}
    assert measured["cases"] == {"a": 3, "b": 1}
    assert figures == pytest.approx(
        {"top_box": 2 / 3, "any_box": 5 / 6, "false_boxes": 1 / 6, "fixed_box": 0.5}
    )


def test_the_fixed_box_never_comes_from_the_patient_it_is_scored_on():
    measured = box_metrics([case("a", 0, LEFT), case("a", 0, LEFT), case("a", 1, RIGHT)])
    assert measured["iou"]["0.1"]["fixed_box"]["mean"]["value"] == 0
