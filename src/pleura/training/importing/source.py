"""Someone else's classifier, with all that must be known to run it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from torch import Tensor

from pleura.networks.foreign import Halves
from pleura.preprocessing.chain import Preprocessing


@dataclass(frozen=True)
class Source:
    title: str
    """Such as "a timm resnet50"."""
    library: str
    halves: Halves
    logits: Callable[[Tensor], Tensor]
    """The library's own, of normalised images: what the model file must give too."""
    classes: list[str]
    exclusive: bool
    thresholds: list[float]
    preprocessing: Preprocessing
    mean: list[float]
    std: list[float]
    """For each channel, of grey values in 0..1."""
    guard: str = "none"
    """The model whose guard suits its images."""
    credit: str = ""
    limits: list[str] = field(default_factory=list)
