"""`pleura serve` as a process of its own."""

import os
import signal
import socket
import subprocess
import sys

import httpx2
import pytest
from imaging.made_files import FILM_12, save_dicom
from web.served import SMALL_MODEL, added, film, form

from pleura.web.scratch import scratch_folder

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it sends POSIX signals")


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.setenv("PLEURA_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("PLEURA_TOKEN", raising=False)
    processes = []

    def started(*options):
        command = ["-m", "pleura", "serve", "--port", 0, "--model", SMALL_MODEL, "--reviews", tmp_path / "r"]
        arguments = [sys.executable, *map(str, command), *options]
        processes.append(
            subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        )
        address, _, token = processes[-1].stdout.readline().split()[-1].partition("#token=")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return processes[-1], httpx2.Client(base_url=address, headers=headers, timeout=120, trust_env=False)

    yield started
    for process in processes:
        process.kill()
        process.communicate()


def uploads(tmp_path):
    return [path.name for path in (tmp_path / "cache").rglob("*.png")]


def test_sigterm_removes_the_uploads_and_the_log_names_no_one(start, tmp_path, monkeypatch):
    browser = tmp_path / "browser"
    browser.write_text('#!/bin/sh\necho "opened $1"\n')
    browser.chmod(0o700)
    monkeypatch.setenv("BROWSER", str(browser))
    process, client = start()
    dicom = save_dicom(tmp_path / "a.dcm", FILM_12, PatientName="Roe^Jane", PatientID="Roe-17").read_bytes()
    files = {
        "Roe.png": film(1),
        "Roe.dcm": dicom,
        "Roe-cut.dcm": dicom[:900],
        "Roe.tif": b"II*\0" + bytes(range(99)),
    }
    assert client.base_url.host == "127.0.0.1"
    assert client.post("/api/predict", files=form(files)).status_code == 200
    assert client.get("/Roe").status_code == 404
    added(client, files)
    with scratch_folder():  # as a second server's start would
        assert uploads(tmp_path) == ["Roe.png"]

    process.send_signal(signal.SIGTERM)
    log = process.stdout.read()
    assert process.wait() == 0
    assert not list((tmp_path / "cache" / "uploads").iterdir())
    assert f"opened http://127.0.0.1:{client.base_url.port}" in log
    assert "Roe" not in log


def test_what_a_killed_server_leaves_goes_at_the_next_start(start, tmp_path):
    process, client = start("--token", "--no-browser")
    assert client.get("/api/health", headers={"Authorization": ""}).status_code == 401
    added(client, {"a.png": film(1)})
    process.kill()
    process.wait()
    assert uploads(tmp_path) == ["a.png"]
    with scratch_folder():
        assert uploads(tmp_path) == []


def test_wrong_calls_name_their_cause(cli, monkeypatch):
    monkeypatch.delenv("PLEURA_TOKEN", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, message = cli("serve", "--port", taken.getsockname()[1])
    assert (status, "is in use" in message) == (2, True)

    monkeypatch.setattr("pleura.web.server.run", lambda *_, **__: pytest.fail("it would have bound"))
    status, _, message = cli("serve", "--host", "0.0.0.0")
    assert (status, "Add --token" in message) == (2, True)

    monkeypatch.setitem(sys.modules, "uvicorn", None)
    status, _, message = cli("serve")
    assert (status, 'pip install ".[serve]"' in message) == (2, True)
