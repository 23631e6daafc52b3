"""Cross-entropy, plain or against class imbalance, and the losses that DeepChestGNN compares."""

import torch
from torch.nn import functional

NEGATIVE_MARGIN, NEGATIVE_FOCUS = 0.05, 4


def named_loss(name: str, logits: torch.Tensor, labels: torch.Tensor, *, exclusive: bool) -> torch.Tensor:
    if name in ("weighted", "plain"):
        return (one_label_loss if exclusive else many_label_loss)(logits, labels, weighted=name == "weighted")
    probabilities, positive = logits.softmax(1) if exclusive else logits.sigmoid(), labels == 1
    misses = torch.where(positive, 1 - probabilities, probabilities)
    if name == "asymmetric":  # Ridnik et al. 2021: a negative counts only as far as it is called positive
        doubt = (probabilities - NEGATIVE_MARGIN).clamp(min=0)
        surprise = -(logits.log_softmax(1) if exclusive else functional.logsigmoid(logits))
        errors = torch.where(positive, surprise, -(doubt**NEGATIVE_FOCUS) * (1 - doubt).log())
    elif name == "binary":
        errors = -(1 - misses).clamp(min=1e-7).log()
    else:
        errors = misses ** {"mae": 1, "mse": 2}[name]
    known = ~labels.isnan()
    return (errors * known).sum() / known.sum().clamp(min=1)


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
