"""What can be told from a class's name."""

NORMAL = frozenset(("no finding", "no findings", "nofinding", "no-finding", "normal", "none", "healthy"))


def class_key(name: str) -> str:
    """Names with the same key are one class: `Pleural_Thickening` and `pleural thickening`."""
    return " ".join(name.replace("_", " ").casefold().split())


def is_normal(name: str) -> bool:
    return class_key(name) in NORMAL


def is_negative(name: str) -> bool:
    """Normal, or the absence of something: `non-covid`."""
    key = class_key(name.replace("-", " "))
    return is_normal(name) or key == "negative" or key.startswith(("no ", "non ", "not "))
