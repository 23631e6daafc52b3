import os
import sys
from importlib.resources import files
from pathlib import Path

import phantoms
import pytest

import pleura
from pleura.cli import main

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["PLEURA_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    """The folder of public research data, which is not part of the repository."""
    if not SHARED.is_dir():
        pytest.skip("the research data is not here")
    return SHARED


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    """A table of drawn chests with planted lesions."""
    return phantoms.write_table(tmp_path_factory.mktemp("planted"), images=400)


@pytest.fixture(scope="session")
def trained(planted, tmp_path_factory):
    """A real run on `planted`."""
    out = tmp_path_factory.mktemp("runs") / "spots"
    return pleura.train(planted, out=out, recipe="znet", settings=phantoms.tiny_settings(epochs=8))


@pytest.fixture(scope="session")
def sample():
    """The path of a file of the pydicom-data package."""
    return lambda name: Path(str(files("data_store") / "data" / name))


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs `pleura ARGUMENTS...`, and returns its exit status, output and messages."""

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["pleura", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run
