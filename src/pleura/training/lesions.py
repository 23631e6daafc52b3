"""Fits the recipe dgcnn: segment, measure, select, and class by a dual graph network."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from pleura.errors import PleuraError
from pleura.evaluation.calibration import calibrate
from pleura.inference.cases import record_cases
from pleura.inference.decisions import Calibration
from pleura.inference.lesion_scorer import APPEARANCE, METHOD, SEGMENTER, describe_method
from pleura.networks.appearance import Appearance
from pleura.networks.dual_gcn import Linked
from pleura.progress import say
from pleura.radiomics.filters import compare_filters
from pleura.radiomics.scaling import Scaling
from pleura.radiomics.selection import SELECTORS, select
from pleura.radiomics.survey import CALCIFIED, SIZE
from pleura.recipes.dgcnn import DualGraphRecipe
from pleura.training.appearance import learn_appearance
from pleura.training.dual_gcn import train_dual_gcn
from pleura.training.export import export
from pleura.training.fitting import Fitted, Part, Rival, Task
from pleura.training.lesion_rivals import classical, small_cnn
from pleura.training.surveying import (
    TAKES_CT,
    Segmentation,
    check_is_ct,
    choose_framing,
    each_image,
    segment_all,
    spread,
)

Array = NDArray[Any]

CURVE_POINTS = 100
FILTERED_SAMPLE = 20


class Classifier(NamedTuple):
    columns: Array
    convergence: Array
    network: Linked
    logits: Rival


def fit(recipe: DualGraphRecipe, task: Task) -> Fitted:
    manifest = task.training.films.manifest
    check_is_ct(task.training.films)
    framing = choose_framing(recipe, manifest)
    # In a whole slice, a trunk would read the scanner.
    by_looks = framing.layout == "crop" and manifest.has_contrast and (recipe.pretrained or recipe.weights)
    appearance = Appearance(recipe.backbone, recipe.weights) if by_looks else None
    segmentation = segment_all(recipe, task, framing)
    names, measured = segmentation.surveyor.names, segmentation.parts[0]
    if all(measured.reasons):
        raise PleuraError(
            f"No lesion was found in any training image; in the first, {measured.reasons[0]}. {TAKES_CT}"
        )
    size = names.index(SIZE)
    anchors = [size, names.index(CALCIFIED)] if recipe.anchors else []
    spreads = np.where(np.isin(range(len(names)), anchors), recipe.anchors, 1.0)
    scaling = Scaling.fitted(measured.features, size, spreads)
    nodes = [scaling(part.features) for part in segmentation.parts]
    parts, files = record_cases(manifest.label_texts(), manifest.paths.tolist())
    looks = [part[:, :0] for part in nodes]
    if appearance:
        parts[APPEARANCE], looks = learn_appearance(appearance, segmentation.parts)

    selector, compare = (recipe.selector, recipe.compare) if manifest.has_contrast else ("none", False)
    anchors = [column for column in anchors if np.ptp(nodes[0][:, column])]
    classifiers = {
        method: _classifier(recipe, method, nodes, looks, anchors, task.training)
        for method in (SELECTORS if compare else [selector])
    }
    own = classifiers[selector]
    chosen = [names[column] for column in own.columns]
    if selector != "none":
        say(f"{selector.upper()} chose {len(chosen)} of {len(names)} features: {', '.join(chosen)}")

    rivals = {_title(method): other.logits for method, other in classifiers.items() if other is not own}
    if compare and appearance:
        plain = _linked(recipe, [part[:, own.columns] for part in nodes], task.training)
        rivals["Without appearance"] = plain[1]
    if compare:
        every = [np.hstack(pair) for pair in zip(nodes, looks, strict=True)]
        rivals["SVM"] = classical(SVC(class_weight="balanced"), every, manifest.labels)
        rivals["CNN"] = small_cnn(task, framing)
        rivals["Size alone"] = classical(
            LogisticRegression(), [part[:, [size]] for part in nodes], manifest.labels
        )

    parts[METHOD] = describe_method(segmentation.surveyor, chosen, scaling.of(own.columns))
    parts |= {SEGMENTER: segmentation.graph} if segmentation.graph else {}
    outputs = ["logits", "nearest", "distances"]
    network = export(own.network, own.network.nodes.shape[1:], outputs, halve=False, dtype=torch.float32)
    card = _card(segmentation, selector, classifiers, task.training)
    card["selection"]["appearance"] = looks[0].shape[1]
    calibration = _calibration(recipe, own.logits.validation, task.validation)
    return Fitted(network, calibration, [], card, parts, rivals, files)


def _classifier(
    recipe: DualGraphRecipe,
    method: str,
    nodes: list[Array],
    looks: list[Array],
    anchors: list[int],
    training: Part,
) -> Classifier:
    """All of `looks` is kept: selecting among components loses what they add."""
    labels = training.films.manifest.labels
    selection = select(
        nodes[0], labels, training.groups, method, evaluations=recipe.evaluations, seed=recipe.seed
    )
    columns = np.array(sorted({*selection.chosen, *anchors}))
    kept = [np.hstack([part[:, columns], own]) for part, own in zip(nodes, looks, strict=True)]
    return Classifier(columns, selection.convergence, *_linked(recipe, kept, training))


def _linked(recipe: DualGraphRecipe, nodes: list[Array], training: Part) -> tuple[Linked, Rival]:
    manifest = training.films.manifest
    network = train_dual_gcn(nodes[0], manifest.labels, training.groups, recipe, exclusive=manifest.exclusive)
    with torch.no_grad():
        logits = (torch.stack([network(node)[0] for node in torch.tensor(part)]) for part in nodes[1:])
        return network, Rival(*(own.double().numpy() for own in logits))


def _calibration(recipe: DualGraphRecipe, logits: Array, validation: Part) -> Calibration:
    manifest = validation.films.manifest
    if len(manifest.classes) == 1 and manifest.exclusive:  # only the outline means anything
        return Calibration(False, [0.0], [0.0], [0.5], [False])
    return calibrate(
        logits, manifest.labels, validation.groups, exclusive=manifest.exclusive, threshold=recipe.threshold
    )


def _title(selector: str) -> str:
    return "Dual GCN alone" if selector == "none" else f"Dual GCN + {selector.upper()}"


def _card(
    segmentation: Segmentation, selector: str, classifiers: dict[str, Classifier], training: Part
) -> dict[str, Any]:
    surveyor = segmentation.surveyor
    sample = spread(training.films.manifest, FILTERED_SAMPLE)
    return {
        "segmentation": {
            "layout": surveyor.framing.layout,
            "segmenter": "learned" if segmentation.graph else "threshold",
            "figures": segmentation.figures,
            "empty": dict(Counter(filter(None, segmentation.parts[0].reasons))),
        },
        "filters": compare_filters(each_image(lambda image: surveyor.framing(image).hu, sample, "Filters")),
        "selection": {
            "selector": selector,
            "features": len(surveyor.names),
            "chosen": {
                method: [surveyor.names[at] for at in own.columns]
                for method, own in classifiers.items()
                if method != "none"
            },
            "convergence": {
                method: _curve(own.convergence) for method, own in classifiers.items() if method != "none"
            },
        },
        "limits": _limits(segmentation),
    }


def _curve(convergence: Array) -> list[tuple[int, float]]:
    """(evaluations, best fitness), at fewer points."""
    counts = np.unique(np.geomspace(1, len(convergence), CURVE_POINTS).round().astype(int))
    return list(zip(counts.tolist(), convergence[counts - 1].round(5).tolist(), strict=True))


def _limits(segmentation: Segmentation) -> list[str]:
    framing = segmentation.surveyor.framing
    limits = [
        "It takes a crop as centred on its lesion, and does not judge whether there is one."
        if framing.layout == "crop"
        else "It outlines one region a slice, the likeliest, which may be a vessel or the wrong lesion.",
        "Its file holds the chosen features and the label of each training image, but no pixels.",
    ]
    if not segmentation.figures:
        limits.append("The data had no masks, so its outlines were not checked.")
    if not framing.knows_spacing:
        limits.append("The training images stated no pixel size, so it judges size only within the image.")
    return limits
