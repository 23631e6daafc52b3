import json
import warnings
from contextlib import closing
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import phantoms
import pytest
import timm
import torch
import torchvision
from fastapi.testclient import TestClient
from safetensors.torch import save_file
from torch import nn
from torchvision.models.resnet import BasicBlock, ResNet

import pleura
from pleura import PleuraError
from pleura.networks.foreign import Adopted, timm_halves, torchvision_halves
from pleura.training.importing.files import file_source
from pleura.training.probing import probe
from pleura.web.access import Access
from pleura.web.app import create_app
from pleura.web.limits import Limits
from pleura.web.reviews import Reviews
from pleura.web.scoring import Scorer

MEAN, STD = (0.4, 0.5, 0.6), (0.2, 0.25, 0.3)


def as_if_trained(model, images):
    """With batch norm that suits these images, and no layer of zeros."""
    with torch.no_grad():
        for values in model.parameters():
            values += 0.02 * torch.randn_like(values)
        for module in model.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 1
        model.train()(images)
    return model.eval()


@pytest.fixture
def xrv(monkeypatch, tmp_path):
    """The package, with small networks, a home of its own and no way to download."""
    with warnings.catch_warnings():
        package = pytest.importorskip("torchxrayvision")

    def offline(url, file):
        raise ConnectionError("no network")

    defaults = package.models.DenseNet.__init__.__defaults__
    monkeypatch.setattr(package.models.DenseNet.__init__, "__defaults__", (8, (1, 1, 1, 1), 8, *defaults[3:]))
    monkeypatch.setattr(
        torchvision.models, "resnet50", lambda weights, **own: ResNet(BasicBlock, [1] * 4, **own)
    )
    monkeypatch.setattr(package.utils, "download", offline)
    monkeypatch.setenv("HOME", str(tmp_path))
    torch.manual_seed(0)
    return package


def in_cache(xrv, name, content):
    folder = Path(xrv.utils.get_cache_dir())
    folder.mkdir(parents=True)
    torch.save(content, folder / Path(xrv.models.model_urls[name]["weights_url"]).name)


@pytest.mark.parametrize(("name", "classes"), [("densenet121-res224-chex", 11), ("resnet50-res512-all", 16)])
def test_a_torchxrayvision_model_gives_the_packages_outputs(xrv, name, classes, sample, tmp_path, cli):
    film = cv2.resize(pleura.read(sample("RG1_UNCR.dcm")).pixels, (700, 801), interpolation=cv2.INTER_AREA)
    cv2.imwrite(str(path := tmp_path / "film.png"), (film / 257 * 0.7 + 30).astype(np.uint8))
    size = xrv.models.model_urls[name]["input_resolution"]
    image = xrv.datasets.XRayCenterCrop()(xrv.utils.load_image(str(path)))
    image = torch.from_numpy(xrv.datasets.XRayResizer(size, engine="cv2")(image))[None]
    image = ((image / 2048 + 0.5) * 255).round() / 255 * 2048 - 1024  # in 8 bits
    if "dense" in name:
        model = as_if_trained(xrv.models.DenseNet(), image)
        model.classifier.bias.data -= 2  # around its thresholds
        in_cache(xrv, name, model)
    else:
        model = ResNet(BasicBlock, [1] * 4, num_classes=18)
        model.conv1 = nn.Conv2d(1, 64, 7, 2, 3, bias=False)
        in_cache(xrv, name, as_if_trained(model, image).state_dict())

    assert cli("import", name, "--out", tmp_path / "theirs.pleura")[:2] == (0, "")
    original = xrv.models.get_model(name)
    theirs = dict(zip(original.targets, original(image)[0].tolist(), strict=True))
    result, turned = pleura.load(tmp_path / "theirs.pleura").predict(
        [path, np.rot90(cv2.imread(str(path), 0))], boxes="all"
    )
    assert [finding.name for finding in result.findings] == [one for one in theirs if theirs[one] != 0.5]
    assert 0 < len(result.positives) < len(result.findings) == classes
    for finding in result.findings:
        ours = xrv.models.op_norm(torch.tensor([[finding.probability]]), torch.tensor([finding.threshold]))
        assert ours.item() == pytest.approx(theirs[finding.name], abs=0.001)
        assert finding.positive == (theirs[finding.name] >= 0.5)
        assert all(50 <= box.y < box.y + box.height <= 752 for box in finding.boxes)  # inside the crop
        assert finding.boxes
    assert "sideways" in turned.note  # the borrowed guard


def test_torchxrayvisions_failures_are_told(xrv, tmp_path):
    out = tmp_path / "m.pleura"
    with pytest.raises(PleuraError, match="could not load densenet121-res224-all: no network"):
        pleura.import_model("densenet121-res224-all", out=out)
    with pytest.raises(PleuraError, match=r"neither a \.safetensors file .*resnet50-res512-all"):
        pleura.import_model("densenet", out=out)
    with pytest.raises(PleuraError, match="--size is for"):
        pleura.import_model("densenet121-res224-all", out=out, size=300)
    with pytest.raises(PleuraError, match="3 outputs, but 18"):
        pleura.import_model(xrv.models.DenseNet(num_classes=3), out=out)
    assert not out.exists()


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """A ViT, in a folder as timm saves it."""
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("vit")
    model = as_if_trained(
        timm.create_model("test_vit", num_classes=3, img_size=64, depth=1), torch.rand(1, 3, 64, 64)
    )
    timm.models._hub.save_for_hf(
        model,
        folder,
        model_config={"label_names": ["Spot", "Hole", "normal"]},
        model_args={"depth": 1},
        safe_serialization=True,
    )
    config = json.loads((folder / "config.json").read_text())
    config["pretrained_cfg"] |= {"input_size": [3, 64, 64], "mean": MEAN, "std": STD, "crop_pct": 0.8}
    (folder / "config.json").write_text(json.dumps(config))
    return folder, model


@pytest.fixture(scope="module")
def imported(weights):
    return pleura.import_model(weights[0], out=weights[0] / "vit.pleura", labels="one", credit="By a test.")


def test_a_timm_folder_brings_its_classes_and_preprocessing(weights, imported):
    film = cv2.resize(phantoms.chest(np.random.default_rng(0), ["Spot"])[0], (100, 80)) // 2 + 20
    middle = torch.tensor(film[8:72, 18:82]).expand(1, 3, -1, -1) / 255
    theirs = weights[1](torchvision.transforms.Normalize(MEAN, STD)(middle)).softmax(1)[0]
    [result] = imported.predict(film)
    assert [finding.probability for finding in result.findings] == pytest.approx(theirs.tolist(), abs=1e-5)
    assert [finding.name for finding in result.positives] == [["Spot", "Hole", "normal"][theirs.argmax()]]


def test_a_model_without_test_figures_works_everywhere(imported, tmp_path, cli):
    path, data = imported.file.path, phantoms.write_class_folders(tmp_path / "data", 12)
    status, card, _ = cli("models", path)
    assert status == 0
    for said in ("not tested", "learned from are unknown", "not calibrated", "no input guard", "By a test."):
        assert said in card
    assert cli("predict", data / "Spot" / "0.png", "--model", path, "--out", tmp_path / "results")[0] == 0
    assert "not calibrated" in (tmp_path / "results" / "report.html").read_text()
    assert not pleura.evaluate(path, data).metrics["training_known"]

    assert cli("calibrate", path, data, "--out", tmp_path / "site.pleura")[0] == 0
    card = cli("models", tmp_path / "site.pleura")[1]
    assert "learned from are unknown" in card
    assert "not calibrated" not in card


def test_the_server_gives_its_card_and_its_results(imported, tmp_path):
    with closing(Scorer([str(imported.file.path)])) as scorer, closing(Reviews(tmp_path / "r")) as reviews:
        client = TestClient(
            create_app(scorer, reviews, tmp_path, Access(token=None), Limits()), "http://127.0.0.1"
        )
        assert client.get("/api/models/vit").json()["limits"] == imported.card["limits"]
        film = cv2.imencode(".png", phantoms.chest(np.random.default_rng(0))[0])[1].tobytes()
        [result] = client.post("/api/predict", files={"files": ("film.png", film)}).json()
    assert (result["status"], result["model"], len(result["findings"])) == ("ok", "vit", 3)


def test_a_grey_torchvision_model_is_squashed_as_it_was_trained(tmp_path, cli, monkeypatch):
    torch.manual_seed(0)
    small = partial(torchvision.models.DenseNet, 8, (1, 1), 8)
    monkeypatch.setitem(
        torchvision.models._api.BUILTIN_MODELS, "densenet121", lambda weights, **own: small(**own)
    )
    monkeypatch.setattr(torchvision.models, "list_models", lambda module: ["densenet121"])
    model = small(num_classes=2)
    model.features.conv0 = nn.Conv2d(1, 8, 7, 2, 3, bias=False)
    as_if_trained(model, torch.randn(2, 1, 48, 48))
    save_file({f"module.{name}": one for name, one in model.state_dict().items()}, tmp_path / "w.safetensors")
    options = [
        "--arch",
        "torchvision/densenet121",
        "--classes",
        "A, B",
        "--labels",
        "many",
        "--fit",
        "squash",
    ]
    options += ["--size", 48, "--mean", 0.3, "--std", 0.1, "--out", tmp_path / "m.pleura"]
    assert cli("import", tmp_path / "w.safetensors", *options)[0] == 0

    film = phantoms.chest(np.random.default_rng(0), ["Hole"])[0]
    image = (
        torch.tensor(cv2.resize(film, (48, 48), interpolation=cv2.INTER_AREA))[None, None] / 255 - 0.3
    ) / 0.1
    [result] = pleura.load(tmp_path / "m.pleura").predict(film)
    assert [result[name].probability for name in "AB"] == pytest.approx(
        model(image).sigmoid()[0].tolist(), abs=1e-5
    )
    activation = torch.einsum(
        "c,chw->hw", model.classifier.weight[1], model.features(image)[0].relu()
    ).detach()
    assert result["B"].heatmap.values.max() <= (activation - activation.mean()).max() + 1e-5
    assert result["B"].heatmap.view == (0, 0, *film.shape[::-1])


@pytest.mark.parametrize(
    "name",
    [
        *("test_resnet", "test_convnext", "test_efficientnet", "mobilenetv3_small_050"),
        *(
            "tv/resnet18",
            "tv/mobilenet_v2",
            "tv/mobilenet_v3_small",
            "tv/efficientnet_b0",
            "tv/convnext",
            "tv/vit",
        ),
    ],
)
def test_each_family_is_cut_without_a_change_to_its_logits(name):
    torch.manual_seed(0)
    models, images = torchvision.models, probe(64)
    small = {
        "tv/convnext": lambda: models.ConvNeXt([models.convnext.CNBlockConfig(8, None, 2)], num_classes=3),
        "tv/vit": lambda: models.VisionTransformer(64, 16, 1, 2, 16, 32, num_classes=3),
    }
    create = models.get_model if name.startswith("tv/") else timm.create_model
    model = small[name]() if name in small else create(name.removeprefix("tv/"), num_classes=3)
    inputs = torchvision.transforms.Normalize(MEAN, STD)(images.expand(-1, 3, -1, -1) / 255)
    theirs = as_if_trained(model, inputs)(inputs)
    halves = (torchvision_halves if name.startswith("tv/") else timm_halves)(model)
    logits, maps = Adopted(halves, 64, MEAN, STD).eval()(images)
    torch.testing.assert_close(logits, theirs, atol=1e-4, rtol=1e-3)
    assert maps.shape[:2] == (2, 3)
    assert maps.amax((2, 3)).min() > 0


def test_a_map_lights_up_where_the_evidence_is():
    model = nn.Sequential(nn.Conv2d(1, 1, 16, 16), nn.Linear(1, 2))
    nn.init.ones_(model[0].weight)
    model[1].weight.data = torch.tensor([[1.0], [-1.0]])
    image = torch.full((1, 1, 64, 64), 100)
    image[..., 16:32, 48:], image[..., 48:, :16] = 255, 0
    maps = Adopted(torchvision_halves(model), 64, [0.0], [1.0])(image)[1][0]
    assert [divmod(one.argmax().item(), 4) for one in maps] == [(1, 3), (3, 0)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": None}, "Add --labels one or many"),
        ({"classes": ["A", "B"]}, r"with 2 classes: head\.weight is \[3, 64\], not \[2, 64\]"),
        ({"classes": ["A", "a", "B"]}, "a name of its own"),
        ({"arch": "test_resnet", "classes": "ABC"}, "it lacks conv1"),
        ({"arch": "resnet", "classes": "ABC"}, "timm has no classifier 'resnet'"),
        ({"std": [0]}, "std above 0"),
        ({"mean": [1, 2]}, "one number each, or three"),
        ({"fit": "zoom"}, "fit is one of"),
        ({"size": 96}, "pos_embed is"),
    ],
)
def test_a_wrong_description_is_refused(weights, tmp_path, options, message):
    with pytest.raises(PleuraError, match=message):
        pleura.import_model(
            weights[0] / "model.safetensors", out=tmp_path / "m", **{"labels": "one"} | options
        )
    assert not (tmp_path / "m").exists()


def test_pickles_damaged_files_and_a_taken_place_are_refused(tmp_path):
    for name, message in {"w.pt": "can run code", "w.safetensors": "cannot be read"}.items():
        (tmp_path / name).write_bytes(b"no weights")
        with pytest.raises(PleuraError, match=message):
            pleura.import_model(tmp_path / name, out=tmp_path / "m")
    with pytest.raises(FileExistsError):
        pleura.import_model(tmp_path / "w.safetensors", out=tmp_path / "w.pt")
    with pytest.raises(PleuraError, match="There is no file timm/resnet18"):
        pleura.import_model("timm/resnet18.a1_in1k", out=tmp_path / "m")


def test_weights_fit_as_training_scripts_name_them(tmp_path):
    path, images = tmp_path / "w.safetensors", torch.rand(1, 3, 64, 64)
    model = timm.create_model("test_resnet", num_classes=1).eval()
    model.fc = torch.nn.Sequential(torch.nn.Dropout(), model.fc).eval()
    save_file({f"model._orig_mod.{name}": one for name, one in model.state_dict().items()}, path)
    source = file_source(path, arch="test_resnet", classes=["Ill"], labels="many")
    assert torch.equal(source.logits(images), model(images))
    with pytest.raises(PleuraError, match="name the one class that it scores"):
        file_source(path, arch="test_resnet", classes=["Well", "Ill"], labels="one")

    model.fc = torch.nn.Sequential(model.fc[1], torch.nn.ReLU(), torch.nn.Linear(1, 1))
    save_file(model.state_dict(), path)
    with pytest.raises(PleuraError, match=r"it lacks fc\.weight, and there is no place for fc\.0"):
        file_source(path, arch="test_resnet", classes=["Ill"], labels="many")
