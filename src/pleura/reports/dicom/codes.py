"""Coded concepts for classes. A name that is not known here goes into Pleura's private scheme."""

import hashlib

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from pleura.classes import class_key, is_normal

PRIVATE_SCHEME = "99PLEURA"
THRESHOLD = Code("threshold", PRIVATE_SCHEME, "Probability from which the finding is called present")
PERCENT = Code("%", "UCUM", "Percent")
MILLIMETRES = Code("mm", "UCUM", "millimeter")
EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
DECISIONS = {
    "positive": codes.SCT.Present,
    "negative": codes.SCT.Absent,
    "not assessed": codes.SCT.NotEvaluated,
}
PROCEDURES = {"ct": codes.LN.CTUnspecifiedBodyRegion, "xray": codes.LN.XRUnspecifiedBodyRegion}

# Those that are spelt out are not among the codes that the DICOM standard lists. Its "Cardiomegaly" is the
# code of another disorder, an enlarged septal foramen.
_NAMES = {
    Code("46621007", "SCT", "Atelectasis"): ("atelectasis",),
    Code("8186001", "SCT", "Cardiomegaly"): ("cardiomegaly",),
    Code("95436008", "SCT", "Lung consolidation"): ("consolidation",),
    Code("840539006", "SCT", "COVID-19"): ("covid", "covid19", "covid 19"),
    Code("39839004", "SCT", "Diaphragmatic hernia"): ("hernia",),
    Code("51615001", "SCT", "Fibrosis of lung"): ("fibrosis", "pulmonary fibrosis"),
    Code("363358000", "SCT", "Malignant tumor of lung"): ("lung cancer",),
    Code("233604007", "SCT", "Pneumonia"): ("pneumonia",),
    Code("87433001", "SCT", "Pulmonary emphysema"): ("emphysema",),
    Code("154283005", "SCT", "Pulmonary tuberculosis"): ("tuberculosis", "tb"),
    Code("73725006", "SCT", "Thickening of pleura"): ("pleural thickening",),
    Code("4147007", "SCT", "Mass"): ("mass",),  # pydicom's `Mass` is the physical quantity
    codes.DCM.AbnormalOpacity: ("lung opacity", "opacity"),
    codes.DCM.Infiltrate: ("infiltration", "infiltrate"),
    codes.SCT.Benign: ("benign",),
    codes.SCT.Lesion: ("lesion", "lung lesion"),
    codes.SCT.Malignant: ("malignant",),
    codes.SCT.Neoplasm: ("tumour", "tumor"),
    codes.SCT.Nodule: ("nodule",),
    codes.SCT.PleuralEffusion: ("effusion", "pleural effusion"),
    codes.SCT.Pneumothorax: ("pneumothorax",),
    codes.SCT.PulmonaryEdema: ("edema", "oedema", "pulmonary edema"),
}
KNOWN = {name: code for code, names in _NAMES.items() for name in names}
NORMAL = Code("17621005", "SCT", "Normal")  # pydicom's `Normal` is a normal ECG


def class_code(name: str) -> Code:
    """A private code's value follows from the name alone, so that it is the same in every report."""
    key = class_key(name)
    value = hashlib.sha256(key.encode(errors="replace")).hexdigest()[:16].upper()
    private = Code(value, PRIVATE_SCHEME, long_string(name))
    return NORMAL if is_normal(name) else KNOWN.get(key.replace("-", " "), private)


def long_string(text: str) -> str:
    """As DICOM's type LO allows. Some readers count its 64 characters in bytes."""
    plain = "".join(letter if letter.isprintable() else " " for letter in text).replace("\\", "/")
    return plain.encode()[:64].decode(errors="ignore").strip()
