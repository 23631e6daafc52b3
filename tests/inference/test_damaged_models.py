"""Model files that are wrong though their checksum is true, and seeded mutations of right ones."""

import hashlib
import json
import random
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import pleura
from pleura import PleuraError
from pleura.inference.model_file import ModelFile

STORED = Path(__file__).with_name("format-1.pleura")
FILM = np.add.outer(np.arange(60), np.arange(80) * 2).astype(np.uint8)
ODD_VALUES = [
    None,
    True,
    -1,
    0,
    3,
    0.5,
    10**400,
    1e308,
    float("nan"),
    "",
    "Spot",
    [],
    [[]],
    [None],
    {},
    {"a": 1},
]
OPENVINO_XML = b"""<net name="m" version="11"><layers>
<layer id="0" name="x" type="Parameter" version="opset1"><data shape="3" element_type="f32"/>
<output><port id="0" precision="FP32"><dim>3</dim></port></output></layer>
<layer id="1" name="y" type="Result" version="opset1"><input><port id="0"><dim>3</dim></port></input></layer>
</layers><edges><edge from-layer="0" from-port="0" to-layer="1" to-port="0"/></edges></net>"""


def member(name, source=STORED):
    with zipfile.ZipFile(source) as archive:
        return archive.read(name)


def forged(path, changes, source=STORED):
    """A copy with these members changed, or removed by None, and a true checksum."""
    with zipfile.ZipFile(source) as archive:
        members = {name: archive.read(name) for name in archive.namelist()[1:]} | changes
    members = {name: content for name, content in members.items() if content is not None}
    checksum = hashlib.sha256(b"".join(hashlib.sha256(one).digest() for one in members.values()))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("format.json", json.dumps({"version": 3, "sha256": checksum.hexdigest()}))
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def with_value(place, value):
    holder = description = json.loads(member("model.json"))
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = value
    if value is ...:
        del holder[place[-1]]
    return {"model.json": json.dumps(description).encode()}


def places(value, above=()):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield (*above, key)
        yield from places(value[key], (*above, key))


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (["classes"], "abc", "classes cannot be 'abc'"),
        (["classes", 0], "Spot", "repeat"),
        (["calibration", "slopes"], [1.0], "another number of classes"),
        (["calibration", "offsets", 1], float("nan"), "offsets cannot be"),
        (["calibration", "thresholds", 0], 7, "no probability"),
        (["calibration", "exclusive"], "no", "exclusive cannot be"),
        (["preprocessing", "size"], 96, "another size"),
        (["preprocessing", "margin"], 10**6, "size is impossible"),
        (["kind"], "os.system", "kind cannot be"),
        (["kind"], "lesion", "a part is missing"),
        (["guard_rules", "modalities"], ["sonar"], "unknown modality"),
        (["card", "shortcuts"], ..., "card.shortcuts cannot be"),
        (["path"], "elsewhere", "path"),
    ],
)
def test_a_wrong_description_is_refused_with_its_cause(place, value, cause, tmp_path):
    with pytest.raises(PleuraError, match=f"is damaged.*{cause}"):
        ModelFile.open(forged(tmp_path / "m", with_value(place, value)))


def test_mutated_descriptions_are_refused_or_give_a_sound_report(tmp_path, monkeypatch):
    model, chance = pleura.load(STORED), random.Random(0)
    every = [*places(json.loads(member("model.json")))]
    outside_the_card = [place for place in every if place[0] != "card" or len(place) < 3]
    reported = [place for place in every if place[1:2] in [("test",), ("split",)] and "low" not in place]
    opened = 0
    for turn in range(400):
        place, value = (
            chance.choice([reported, *[outside_the_card] * 7][turn % 8]),
            chance.choice([*ODD_VALUES, ...]),
        )
        try:
            file = ModelFile.open(forged(tmp_path / "m", with_value(place, value)))
        except PleuraError:
            continue
        opened += 1
        monkeypatch.setattr(model, "file", file)  # its graphs are the same, and need no compiling again
        monkeypatch.setattr(model.guard, "_rules", file.guard_rules)
        [result] = pleura.report(model, FILM, out=tmp_path / str(turn), force=True)
        assert [0 <= finding.probability <= 1 for finding in result.findings] == [True] * 3, (place, value)
    assert 20 < opened < 200


@pytest.mark.parametrize("deflate", [False, True])
def test_mutated_bytes_are_refused_or_change_nothing(deflate, tmp_path):
    file, path, chance = ModelFile.open(STORED), tmp_path / "m", random.Random(1)
    file = replace(file, guard=b"")
    file.save(path, deflate=deflate)
    whole, refused = path.read_bytes(), 0
    for _ in range(400):
        content = bytearray(whole)
        # Mostly in the zip's own headers, which no checksum covers.
        at = chance.choice([chance.randrange(200), -chance.randrange(1, 330), chance.randrange(len(whole))])
        content[at : at + chance.choice([1, 1, 1, 4, 10**6]) or None] = chance.randbytes(
            chance.choice([0, 1, 1, 4])
        )
        path.write_bytes(content)
        try:
            assert ModelFile.open(path) == file
        except PleuraError:
            refused += 1
    assert refused > 200


def test_mutated_graphs_are_opened_or_refused(tmp_path):
    graph, chance, refused = member("network.onnx"), random.Random(2), 0
    for _ in range(150):
        content = bytearray(graph)
        content[chance.choice([chance.randrange(40), -chance.randrange(1, 150)])] = chance.randrange(256)
        try:
            ModelFile.open(forged(tmp_path / "m", {"network.onnx": bytes(content)}))
        except PleuraError:
            refused += 1
    assert refused > 20


@pytest.mark.parametrize("name", ["network.onnx", "guard.onnx", "parts/segmenter.onnx"])
@pytest.mark.parametrize("in_a_node", [False, True])
def test_a_graph_may_not_read_another_file(name, in_a_node, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = onnx.load_from_string(member(name if name == "guard.onnx" else "network.onnx"))
    tensor = max(graph.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    Path("private.bin").write_bytes(tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, "private.bin")
    tensor.ClearField("raw_data")
    if in_a_node:
        graph.graph.node.insert(0, helper.make_node("Constant", [], [tensor.name], value=tensor))
        graph.graph.initializer.remove(tensor)
    with pytest.raises(PleuraError, match="refers to data in another file"):
        pleura.load(forged(tmp_path / "m", {name: graph.SerializeToString()}))


def test_only_onnx_is_taken_for_a_graph(tmp_path):
    for content in (OPENVINO_XML, b"", b"\x80\x04N.", b"PK\3\4"):
        with pytest.raises(PleuraError, match=r"network\.onnx is no ONNX graph"):
            pleura.load(forged(tmp_path / "m", {"network.onnx": content}))
    with pytest.raises(PleuraError, match="another size"):
        pleura.load(forged(tmp_path / "m", {"network.onnx": member("guard.onnx")}))
    with pytest.raises(PleuraError, match="no guard's network"):
        pleura.load(forged(tmp_path / "m", {"guard.onnx": member("network.onnx")}))


def test_another_format_within_an_onnx_graph_is_not_run(tmp_path):
    graph = onnx.load_from_string(member("network.onnx"))
    graph.producer_name = OPENVINO_XML
    model = pleura.load(forged(tmp_path / "m", {"network.onnx": graph.SerializeToString()}))
    assert (
        model.predict(FILM, force=True)[0].to_dict()
        == pleura.load(STORED).predict(FILM, force=True)[0].to_dict()
    )


def test_missing_and_damaged_parts_are_named(tmp_path):
    lesion = STORED.with_name("format-2-lesion.pleura")
    for content in (None, b"{", b"{}", b"[]"):
        with pytest.raises(PleuraError, match="is damaged"):
            pleura.load(forged(tmp_path / "m", {"parts/lesions.json": content}, lesion))


def test_opening_writes_nothing_whatever_the_parts_are_called(tmp_path, monkeypatch):
    (inner := tmp_path / "a/b").mkdir(parents=True)
    monkeypatch.chdir(inner)
    pleura.load(forged(inner / "m", {"parts/../../escaped": b"text"}))
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [inner / "m"]


def test_a_model_made_from_another_remembers_the_patients_of_both(tmp_path):
    first = ModelFile.open(STORED)
    known = next(name for name in map("patient-{}".format, range(9)) if first.has_seen([name])[0])
    graph = onnx.load_from_string(first.network)
    graph.doc_string = "fine-tuned"
    replace(first, network=graph.SerializeToString(), **first.seen_with(["new", ""])).save(tmp_path / "m")
    assert ModelFile.open(tmp_path / "m").has_seen([known, "new", "", "other"]).tolist() == [
        True,
        True,
        False,
        False,
    ]
