"""The order of a worklist."""

from pleura.classes import is_negative
from pleura.inference.results import Finding, Result

# How soon a finding needs a reader, by words in its name. A class that is not named here weighs 1.
WEIGHTS = {
    4: ("pneumothorax",),
    2: (
        *("edema", "effusion", "pneumonia", "consolidation", "covid", "tuberculosis"),
        *("mass", "nodule", "cancer", "tumo", "malignant"),
    ),
}


def weight(finding: str) -> int:
    if is_negative(finding):
        return 0
    name = finding.casefold()
    return next((value for value, words in WEIGHTS.items() if any(word in name for word in words)), 1)


def is_alert(finding: Finding) -> bool:
    """Positive, and not a class that stands for health."""
    return finding.positive and weight(finding.name) > 0


def urgency(result: Result) -> float:
    """The greatest weight times probability among the positive findings."""
    return max((weight(finding.name) * finding.probability for finding in result.positives), default=0)
