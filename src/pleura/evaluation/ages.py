"""Ages, as data sets write them, in bands."""

import re
from bisect import bisect_right

import numpy as np

from pleura.datasets.manifest import Strings

BANDS = {0: "0-17", 18: "18-39", 40: "40-59", 60: "60-79", 80: "80+"}
OLDEST = 120  # beyond it lie slips and codes, such as ChestX-ray14's 411
IN_A_YEAR = {"": 1, "y": 1, "m": 12, "w": 52, "d": 365}
NUMBER = r"\d+(?:[.,]\d+)?"
AGE = re.compile(
    rf"(?P<side>[<>≤≥]?)=?(?P<first>{NUMBER})(?:(?:-|\N{{EN DASH}}|to)(?P<last>{NUMBER}))?(?P<more>\+|'?s)?"
    r"(?P<unit>y(?:o|/o|rs?|ears?)?|m(?:os?|onths?)?|w(?:ks?|eeks?)?|d(?:ays?)?)?(?:old)?\.?"
)


def age_bands(ages: Strings) -> Strings:
    bands = {age: age_band(age) for age in set(ages)}
    return np.array([bands[age] for age in ages], object)


def age_band(age: str) -> str:
    """Of `58`, `058Y`, `6 months`, `40-49`, `50s` or `>89`. Empty for no age, or one that spans two bands."""
    if not (found := AGE.fullmatch("".join(age.casefold().split()))):
        return ""
    unit = IN_A_YEAR[(found["unit"] or "")[:1]]
    least, most = (
        float((found[end] or found["first"]).replace(",", ".")) / unit for end in ("first", "last")
    )
    if found["side"] in ("<", "≤"):
        least, most = 0, most - 1e-9 * ("<" in age and "=" not in age)
    elif found["side"] or found["more"] == "+":
        most = OLDEST
    elif found["more"]:
        most += 9
    starts = list(BANDS)
    band = bisect_right(starts, least)
    return BANDS[starts[band - 1]] if least <= most <= OLDEST and band == bisect_right(starts, most) else ""
