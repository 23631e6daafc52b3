"""The model file: a zip of JSON and ONNX that carries all that prediction needs. See docs/model-file.md."""

import hashlib
import json
import os
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from pleura.errors import PleuraError
from pleura.inference.decisions import Calibration
from pleura.inference.guard import GuardRules
from pleura.preprocessing.chain import Preprocessing
from pleura.storage import replacing

FORMAT_VERSION = 3
MOST_BYTES = 2**31  # ONNX's own limit
BUNDLED = Path(__file__).parents[1] / "models"
DEFAULT_MODEL = "chest-xray"
VOLUME_MODEL = "ct-nodule"
_MEMBERS = ("model.json", "network.onnx", "guard.onnx", "seen.bin")
_PARTS = "parts/"

Kind = Literal["network", "graph", "lesion", "nodules"]


@dataclass(frozen=True)
class ModelFile:
    name: str
    classes: list[str]
    preprocessing: Preprocessing
    calibration: Calibration
    guard_rules: GuardRules
    precisions: list[str]
    """The reduced precisions that were shown to keep this network's scores."""
    card: dict[str, Any] = field(repr=False)
    network: bytes = field(repr=False)
    guard: bytes = field(repr=False)
    seen: bytes = field(repr=False)
    """Fingerprints of the patients and images that the model was fitted on."""
    kind: Kind = "network"
    """How the network and the parts make a result."""
    parts: dict[str, bytes] = field(default_factory=dict, repr=False)
    """What that kind needs besides, by file name."""
    path: Path | None = field(default=None, compare=False, repr=False)
    """Where it was opened from. It is not stored."""

    def has_seen(self, keys: Iterable[str]) -> NDArray[np.bool_]:
        """For each patient id or image digest, whether the model was fitted on it."""
        asked = np.frombuffer(b"".join(_fingerprints(keys, self.network)), "<u8")
        return np.isin(asked, np.frombuffer(self.seen, "<u8"))

    def save(self, path: Path, *, deflate: bool = False) -> None:
        """Deflated, it is about a fifth smaller, and slower to open."""
        description = asdict(self)
        blobs = [description.pop(name) for name in ("network", "guard", "seen")]
        del description["parts"], description["path"]
        members = dict(
            zip(_MEMBERS, [json.dumps(description, allow_nan=False).encode(), *blobs], strict=True)
        ) | {_PARTS + name: self.parts[name] for name in sorted(self.parts)}
        header = {"format": "pleura", "version": FORMAT_VERSION, "sha256": _checksum(members.values())}
        with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
            for name, content in {"format.json": json.dumps(header).encode(), **members}.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED if deflate else None)

    @classmethod
    def open(cls, model: str | os.PathLike[str]) -> Self:
        """A bundled model by name, a model file, or the run folder that holds one."""
        path = _locate(os.fspath(model))
        try:
            members = _checked_members(path)
            text, network, guard, seen = (members.pop(name) for name in _MEMBERS)
            description = json.loads(text)
            types = {"preprocessing": Preprocessing, "calibration": Calibration, "guard_rules": GuardRules}
            description |= {name: kind(**description[name]) for name, kind in types.items()}
            parts = {name.removeprefix(_PARTS): content for name, content in members.items()}
            return cls(**description, network=network, guard=guard, seen=seen, parts=parts, path=path)
        except PleuraError:
            raise
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            KeyError,
            RuntimeError,
            TypeError,
            ValueError,
        ) as error:
            raise PleuraError(f"{path} is damaged, or is not a Pleura model: {error}") from error


def bundled_models() -> list[str]:
    return sorted(path.stem for path in BUNDLED.glob("*.pleura"))


def seen_record(keys: Iterable[str], network: bytes) -> bytes:
    """`ModelFile.seen` for these patient ids and image digests."""
    return b"".join(sorted(set(_fingerprints(filter(None, keys), network))))


def _fingerprints(keys: Iterable[str], network: bytes) -> list[bytes]:
    salt = hashlib.sha256(network).digest()  # so that two models' records cannot be compared
    return [hashlib.blake2b(key.encode(errors="replace"), digest_size=8, key=salt).digest() for key in keys]


def _locate(model: str) -> Path:
    if model in bundled_models():
        return BUNDLED / f"{model}.pleura"
    path = Path(model, "model.pleura") if Path(model).is_dir() else Path(model)
    if not path.is_file():
        raise PleuraError(f"There is no model file {path}. Bundled models: {', '.join(bundled_models())}")
    return path


def _checked_members(path: Path) -> dict[str, bytes]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
            raise ValueError("it unpacks to more than 2 GiB")
        header = json.loads(archive.read("format.json"))
        if header["version"] > FORMAT_VERSION:
            raise PleuraError(f"{path} has format version {header['version']}: it needs a newer Pleura")
        parts = sorted(name for name in archive.namelist() if name.startswith(_PARTS))
        members = {name: archive.read(name) for name in (*_MEMBERS, *parts)}
    if _checksum(members.values()) != header["sha256"]:
        raise ValueError("its checksum does not match")
    return members


def _checksum(members: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(member).digest() for member in members)).hexdigest()
