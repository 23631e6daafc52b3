"""Cross-entropy, plain or weighted against class imbalance."""

import torch
from torch.nn import functional


def many_label_loss(logits: torch.Tensor, labels: torch.Tensor, *, weighted: bool) -> torch.Tensor:
    """Z-Net's W-CEL weighs positives by (P + N) / P and negatives by (P + N) / N, counted in the batch.

    Labels that are NaN count for nothing.
    """
    positive, negative = labels == 1, labels == 0
    known = (positive | negative).sum().clamp(min=1)
    weights = (positive | negative).float()
    if weighted:
        weights = known * (positive / positive.sum().clamp(min=1) + negative / negative.sum().clamp(min=1))
    return (
        functional.binary_cross_entropy_with_logits(logits, positive.float(), weights, reduction="sum")
        / known
    )


def one_label_loss(logits: torch.Tensor, labels: torch.Tensor, *, weighted: bool) -> torch.Tensor:
    """The same idea under a softmax: weighted, each class in the batch counts as much as any other."""
    targets = (labels == 1).float()
    if weighted:
        targets = targets / targets.sum(0).clamp(min=1)
    return -(targets * logits.log_softmax(1)).sum() / targets.sum().clamp(min=1)
