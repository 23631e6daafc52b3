"""The model file: a zip of JSON and ONNX that carries all that prediction needs. See docs/model-file.md."""

import hashlib
import json
import os
import zipfile
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from pleura.errors import PleuraError
from pleura.inference.decisions import Calibration
from pleura.inference.guard import GuardRules
from pleura.inference.model_checks import check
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
    seen_salt: str = field(default="", repr=False)
    """In hexadecimal, where `seen` was begun for an earlier network. Otherwise it is the network's digest."""
    path: Path | None = field(default=None, compare=False, repr=False)
    """Where it was opened from. It is not stored."""

    def has_seen(self, keys: Iterable[str]) -> NDArray[np.bool_]:
        """For each patient id or image digest, whether the model was fitted on it."""
        asked = np.frombuffer(b"".join(_fingerprints(keys, self._salt)), "<u8")
        return np.isin(asked, np.frombuffer(self.seen, "<u8"))

    def fingerprints(self, keys: Iterable[str]) -> list[str]:
        """Of patient ids or image digests, in hexadecimal."""
        return [one.hex() for one in _fingerprints(filter(None, keys), self._salt)]

    def seen_with(self, keys: Iterable[str]) -> dict[str, Any]:
        """The fields `seen` and `seen_salt` for a model that is made from this one, and sees these too."""
        earlier = (self.seen[start : start + 8] for start in range(0, len(self.seen), 8))
        seen = b"".join(sorted({*earlier, *_fingerprints(filter(None, keys), self._salt)}))
        return {"seen": seen, "seen_salt": self._salt.hex()}

    @cached_property
    def checksum(self) -> str:
        """It differs between any two models that could answer differently."""
        return _checksum(self._members().values())

    @cached_property
    def _salt(self) -> bytes:
        return bytes.fromhex(self.seen_salt) or _salt_of(self.network)

    def _members(self) -> dict[str, bytes]:
        description = asdict(self)
        blobs = [description.pop(name) for name in ("network", "guard", "seen")]
        del description["parts"], description["path"]
        members = zip(_MEMBERS, [json.dumps(description, allow_nan=False).encode(), *blobs], strict=True)
        return dict(members) | {_PARTS + name: self.parts[name] for name in sorted(self.parts)}

    def save(self, path: Path, *, deflate: bool = False) -> None:
        """Deflated, it is about a fifth smaller, and slower to open."""
        members = self._members()
        header = {"format": "pleura", "version": FORMAT_VERSION, "sha256": _checksum(members.values())}
        with replacing(path, durable=True) as partial, zipfile.ZipFile(partial, "w") as archive:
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
            file = cls(**description, network=network, guard=guard, seen=seen, parts=parts, path=path)
            check(file)
            return file
        except (PleuraError, PermissionError):
            raise
        except Exception as error:  # zipfile alone has a dozen ways to fail on damage
            raise PleuraError(f"{path} is damaged, or is not a Pleura model: {error}") from error


def bundled_models() -> list[str]:
    return sorted(path.stem for path in BUNDLED.glob("*.pleura"))


def seen_record(keys: Iterable[str], network: bytes) -> bytes:
    """`ModelFile.seen` for these patient ids and image digests."""
    return b"".join(sorted(set(_fingerprints(filter(None, keys), _salt_of(network)))))


def _salt_of(network: bytes) -> bytes:
    return hashlib.sha256(network).digest()  # so that unrelated models' records cannot be compared


def _fingerprints(keys: Iterable[str], salt: bytes) -> list[bytes]:
    return [hashlib.blake2b(key.encode(errors="replace"), digest_size=8, key=salt).digest() for key in keys]


def _locate(model: str) -> Path:
    if model in bundled_models():
        return BUNDLED / f"{model}.pleura"
    path = Path(model, "model.pleura") if Path(model).is_dir() else Path(model)
    if not path.is_file() and Path(model, "run.json").is_file():
        raise PleuraError(f"The run in {model} is unfinished. `pleura train --resume` goes on with it.")
    if not path.is_file():
        raise PleuraError(f"There is no model file {path}. Bundled models: {', '.join(bundled_models())}")
    return path


def _checked_members(path: Path) -> dict[str, bytes]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
            raise ValueError("it unpacks to more than 2 GiB")
        if {member.compress_type for member in archive.infolist()} - {
            zipfile.ZIP_STORED,
            zipfile.ZIP_DEFLATED,
        }:
            raise ValueError("it is neither stored nor deflated")  # other methods unpack without a bound
        header = json.loads(_unpacked(archive, "format.json"))
        if header["version"] > FORMAT_VERSION:
            raise PleuraError(f"{path} has format version {header['version']}: it needs a newer Pleura")
        parts = sorted(name for name in archive.namelist() if name.startswith(_PARTS))
        members = {name: _unpacked(archive, name) for name in (*_MEMBERS, *parts)}
    if _checksum(members.values()) != header["sha256"]:
        raise ValueError("its checksum does not match")
    return members


def _unpacked(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size)  # no more than it states, whatever it holds


def _checksum(members: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(member).digest() for member in members)).hexdigest()
