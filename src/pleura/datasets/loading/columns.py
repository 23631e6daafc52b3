"""What people call the columns of a label table, and the words that they put in them."""

import re
import unicodedata

# Each list is in order of preference, spelled as `column_key` gives it.
FILE = (
    *("path", "filepath", "imagepath", "imgpath", "fullpath", "relativepath", "dicompath", "paths"),
    *("filename", "filenames", "file", "imagefile", "imagefilename", "imagename", "imgname", "fname"),
    *("imageindex", "image", "images", "img", "imageid", "imgid", "fileid", "dicomid", "sopinstanceuid"),
    *("id", "name", "studyid", "patientid"),
)
LABEL = (
    *("label", "labels", "classname", "labelname", "class", "classes", "classlabel", "findinglabels"),
    *("findinglabel", "diagnosis", "finding", "disease", "pathology", "category", "target", "findings"),
)
VAGUE_FINDINGS = ("finding", "disease", "pathology")  # these may also head a column of 0 and 1
PATIENT = (
    *("patient", "patientid", "subject", "subjectid", "pid", "patid", "patientno", "patientnumber"),
    *("mrn", "personid", "participantid", "patientname", "case", "caseid"),
)
SPLIT = ("split", "subset", "partition", "set", "setid", "datasplit")
DETAILS = {
    "source": ("source", "dataset", "site", "hospital"),
    "modality": ("modality",),
    "view": ("view", "viewposition", "projection"),
    "sex": ("sex", "gender", "patientsex", "patientgender"),
    "age": ("age", "patientage", "ageyears"),
    "mask": ("mask", "maskpath", "maskfile"),
}
KNOWN = frozenset(FILE + LABEL + PATIENT + SPLIT).union(*DETAILS.values())

# A column whose name starts or ends with one of these describes the image or the patient; it is no finding.
METADATA_WORDS = re.compile(
    r"id|uid|idx|index|unnamed|row|number|num|nr|count|age|sex|gender|male|female|smoker|smoking|k?fold|cv"
    r"|split|train|training|val|valid|validation|test|holdout|view|ap|pa|frontal|portable|follow|followup"
    r"|visit|study|series|slice|frames?|offset|site|scanner|batch|version|year|month|day|date|weight|width"
    r"|height|[xy](min|max)?|w|h|flip(ped)?|augmented|reader|rater|reviewed|checked|verified|included?|excluded?|quality|notes?|comments?"
)
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "development", "tune"), "val"),
    **dict.fromkeys(("test", "testing", "holdout", "heldout"), "test"),
}
NOT_GIVEN = frozenset(("", "-", "na", "n/a", "#n/a", "<na>", "nan", "null"))


def column_key(name: str) -> str:
    """`Patient ID`, `patient_id` and `patientId` have one key."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def words(name: str) -> list[str]:
    """The runs of letters in `isTrain`, `fold_1` or `Patient Age`, in lower case."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def is_metadata(name: str) -> bool:
    if column_key(name) in KNOWN:
        return column_key(name) not in VAGUE_FINDINGS
    telling = [word for word in words(name) if word not in ("is", "has", "patient", "image")]
    return any(map(METADATA_WORDS.fullmatch, telling[:1] + telling[-1:]))


def split_named(name: str) -> str:
    """The split that `Validation` or `test_set` stands for; empty for any other name."""
    return SPLIT_NAMES.get(re.sub("(set|data|images)$", "", column_key(name)), "")


def split_within(name: str) -> str:
    """The one split that a longer name, such as `annotations_test.csv`, speaks of; else empty."""
    splits = {split_named(word) for word in words(name)} - {""}
    return splits.pop() if len(splits) == 1 else ""
