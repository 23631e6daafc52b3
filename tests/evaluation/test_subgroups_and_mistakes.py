import numpy as np
import pytest

from pleura.evaluation.ages import age_band
from pleura.evaluation.metrics import Scores
from pleura.evaluation.mistakes import worst_mistakes

AGES = {
    "0-17": ["0", "17.9", "006M", "021D", "3W", "18 months", "<1", "<18", "5-9", "011M"],
    "18-39": ["18", "018Y", "39,5", "240M", "20s", "25 years old", "30 yo"],
    "40-59": ["058Y", "58.0", "40-49", "40 to 59", "58 yrs"],
    "60-79": ["60", "79"],
    "80+": [">89", "90+", ">= 80", "≥90", "104"],
    "": ["", "411", "148Y", "-1", "adult", "30-45", ">60", "<=18", "1960-02-03", "60-50"],
}


@pytest.mark.parametrize("band", AGES)
def test_ages_fall_in_their_band_or_in_none(band):
    assert {age: age_band(age) for age in AGES[band]} == dict.fromkeys(AGES[band], band)


def test_the_surest_errors_come_first_with_classes_in_turn_and_no_patient_twice():
    nan = np.nan
    rows = [  # patient, labels, probabilities
        (0, [0, 0, 0], [0.99, 0.1, 0.9]),
        (0, [0, 1, 0], [0.98, 0.0, 0.9]),
        (1, [0, 0, 0], [0.97, 0.1, 0.9]),
        (2, [0, 0, 0], [0.10, 0.6, 0.9]),
        (3, [nan, 0, 0], [1.0, 0.1, 0.9]),
        (4, [1, 1, 1], [0.30, 0.9, 0.0]),
        (5, [1, 0, 0], [0.20, 0.1, 0.9]),
        (6, [0, 0, 0], [0.70, 0.1, 0.9]),
    ]
    patients, labels, probabilities = map(np.array, zip(*rows, strict=True))
    scores = Scores(["a", "b", "unassessed"], [True, True, False], labels, probabilities, probabilities > 0.5)
    assert worst_mistakes(scores, patients, 3) == {
        "false_positives": [(0, 0), (3, 1), (2, 0)],
        "misses": [(6, 0), (5, 0)],
    }
