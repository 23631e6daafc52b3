"""Studies of a recipe or a model: many trials that end in one table. This is `pleura.study`."""

from pleura.reports.study import Study
from pleura.studies.ablation import ablate
from pleura.studies.comparing import compare
from pleura.studies.folds import cv
from pleura.studies.leaks import leakage
from pleura.studies.robustness import noise

__all__ = ["Study", "ablate", "compare", "cv", "leakage", "noise"]
