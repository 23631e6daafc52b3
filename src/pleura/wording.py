"""Phrases that the terminal and the pages share."""

from typing import Any

NOTICE = "Research software, not a medical device."
LARGELY = 0.75  # the mean AUROC from which a cue largely gives the labels away
FEW_PATIENTS = 10
FEW_CASES = 5
LEADS = ("auroc", "balanced_accuracy")  # the figures in which a model's lead over other methods is shown


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def figure(value: float | None, digits: int = 3) -> str:
    return "-" if value is None else f"{value:z.{digits}f}"


def interval(estimate: dict[str, Any], digits: int = 2) -> str:
    if estimate["value"] is None:
        return ""
    return f"{figure(estimate['low'], digits)} to {figure(estimate['high'], digits)}"


def percent(share: float | None) -> str:
    """Never 0% or 100%, which no model can promise."""
    if share is None:
        return "-"
    return ">99%" if share > 0.99 else "<0.1%" if share < 0.001 else f"{share:.{int(share < 0.0995)}%}"


def compared_figures(comparison: dict[str, Any]) -> dict[str, str]:
    """The heading of each figure that a comparison has."""
    of = f" for {comparison['sensitivity_of']}" if comparison["sensitivity_of"] else ""
    names = {"auroc": "AUROC", "balanced_accuracy": "Balanced accuracy", "accuracy": "Accuracy"}
    if "balanced_accuracy" in comparison["model"]:
        names["accuracy"] = "Classed rightly"
    if of or "balanced_accuracy" not in comparison["model"]:  # else the mean sensitivity is that figure again
        names |= {"sensitivity": f"Sensitivity{of}", "specificity": "Specificity"}
    return {key: name for key, name in names.items() if key in comparison["model"]}


def verdicts(comparison: dict[str, Any]) -> list[str]:
    """Which methods the model is clearly ahead of in AUROC, behind, or neither."""
    rivals: dict[str, list[str]] = {}
    for name, rival in comparison["rivals"].items():
        lead = rival["lead"]["auroc"]
        if lead["value"] is not None:
            verdict = (
                "ahead of"
                if lead["low"] > 0
                else "behind"
                if lead["high"] < 0
                else "no different, beyond chance, from"
            )
            rivals.setdefault(verdict, []).append(name)
    return [f"In AUROC the model is {verdict}: {'; '.join(names)}." for verdict, names in rivals.items()]


def shortcut_warning(card: dict[str, Any]) -> str | None:
    """For a model whose test labels could largely be told without seeing the lungs."""
    found = card.get("shortcuts", [])
    cues = [one["cue"] for one in found if one["above_chance"] and one["auroc"] >= LARGELY]
    if not cues:
        return None
    return (
        f"In this model's data, the labels can largely be told from {' or '.join(cues)} alone. "
        "It may have learned that in place of the disease, and then fails on images from elsewhere."
    )


def few_patients(metrics: dict[str, Any]) -> str | None:
    """For classes whose many images are of very few patients."""
    few = [
        f"{name} ({figures['positives']:,} images of {figures['patients']})"
        for name, figures in metrics["classes"].items()
        if figures["patients"] < min(FEW_PATIENTS, figures["positives"] / 3)
    ]
    if not few:
        return None
    return f"These classes' figures and intervals rest on very few patients or groups: {', '.join(few)}."


def _rare_classes(metrics: dict[str, Any]) -> str | None:
    if rare := [name for name, own in metrics["classes"].items() if 0 < own["positives"] < FEW_CASES]:
        return f"With under {FEW_CASES} cases, the intervals are too narrow for: {', '.join(rare)}."
    return None


def _about_table(table: dict[str, Any]) -> list[str]:
    sentences = [
        f"Positive calls: {table['calls']}."
        if table["calls"]
        else "The scores make no calls. For sensitivity and so on, give a --threshold from other patients."
    ]
    if not table["probabilities"]:
        sentences.append("The scores are not probabilities, so they have no calibration figures.")
    if unmatched := table["unmatched"]:
        sentences.append(
            f"Scored, but not among the data's usable images: {count(len(unmatched), 'name')}. "
            f"The first: {unmatched[0]}."
        )
    if others := table["in_other_splits"]:
        sentences.append(f"Scored, but in other splits: {count(others, 'image')}.")
    if blank := table["blank"]:
        lacking = ", ".join(f"{name} ({count(images, 'image')})" for name, images in blank.items())
        sentences.append(f"Left out of a class's figures, for want of a score: {lacking}.")
    return sentences


def population(metrics: dict[str, Any]) -> list[str]:
    """Sentences on whom an evaluation's figures are of, and whom they leave out."""
    unit = "patient" if metrics["patient_ids"] else "group"
    left_out = metrics["left_out"]
    sentences = [
        f"{metrics['model']} on {metrics['data']}, split {metrics['split']}: "
        f"{count(metrics['images'], 'image')} of {count(metrics['patients'], unit)}.",
    ]
    if metrics["training_known"] or left_out["images"]:
        sentences.append(
            f"Left out, as they overlap the training or validation data: {count(left_out['patients'], unit)} "
            f"({count(left_out['images'], 'image')})."
        )
    if not metrics["training_known"]:
        sentences.append(
            "The patients that this model first learned from are unknown, so none of them could be left out. "
            "If the data holds any, these figures flatter it."
        )
    if table := metrics.get("table"):
        sentences += _about_table(table)
    if not metrics["patient_ids"]:
        sentences.append(
            "Where patient ids are missing, a group is an image with its copies. One patient may then be on "
            "both sides, which flatters the figures."
        )
    if skipped := metrics["skipped"]:
        sentences.append(f"Skipped: {count(len(skipped), 'row')}. The first: {skipped[0]['reason']}")
    if refused := metrics["would_be_refused"]:
        sentences.append(
            f"Scored here, though the input guard would refuse them: {count(len(refused), 'image')}."
        )
    if outside := metrics.get("boxes_outside"):
        sentences.append(
            f"Boxes are not scored: {outside:,} lie outside their image. Give them in the file's pixels."
        )
    if metrics["patients"] < FEW_PATIENTS:
        sentences.append(f"With {count(metrics['patients'], unit)}, the intervals are far too narrow.")
    else:
        sentences += filter(None, [few_patients(metrics), _rare_classes(metrics)])
    if unmatched := metrics["unmatched_classes"]:
        sentences.append(f"Classes of the data that the model lacks: {', '.join(unmatched)}.")
    return sentences
