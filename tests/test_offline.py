"""Nothing leaves the machine. Python's own calls are always watched, and native code's where strace works."""

import os
import re
import shutil
import socket
import subprocess
import sys
from functools import cache

import httpx2
import phantoms
import pytest
from jobs.small_jobs import MODEL

AUDITED = """
import sys
def hook(event, arguments):
    sending = event in ("socket.connect", "socket.sendto", "socket.sendmsg") and arguments[1]
    lookup = event in ("socket.getaddrinfo", "socket.gethostbyname") and arguments[0] != "127.0.0.1"
    if sending or lookup:
        with open("python.log", "a") as log:
            print(event, arguments, file=log)
sys.addaudithook(hook)
"""
PLEURA = "from pleura.cli import main; main()"
STRACE = ("strace", "-f", "--seccomp-bpf", "-e", "trace=connect,sendto,sendmsg,sendmmsg", "-o")


@cache
def can_trace():
    return bool(shutil.which("strace")) and not subprocess.run([*STRACE, os.devnull, "true"]).returncode


@pytest.fixture
def watched(tmp_path, monkeypatch):
    """Starts Python code as a new user would: telemetry holds back in CI, and where it was declined."""
    monkeypatch.chdir(tmp_path)
    environment = {
        key: os.environ[key] for key in ("PATH", "PLEURA_CACHE", "SYSTEMROOT") if key in os.environ
    }

    def start(code, *arguments):
        command = [*(*STRACE, "native.log") * can_trace(), sys.executable, "-c", AUDITED + code, *arguments]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(command, env=environment | {"HOME": str(tmp_path)}, text=True, **pipes)

    return start


def connections(process, folder):
    """Once the process has ended well: those seen by Python, and those seen by the kernel."""
    output, _ = process.communicate(timeout=600)
    assert process.returncode == 0, output
    python, native = (
        log.read_text() if log.exists() else "" for log in (folder / "python.log", folder / "native.log")
    )
    return python.splitlines(), re.findall(r".*sa_family=AF_INET.*", native)


def test_the_watch_sees_a_connection(watched, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        python, native = connections(watched(f"import socket; socket.create_connection({address})"), tmp_path)
        listener.accept()[0].close()
    assert [str(address) in line for line in python] == [True]
    assert [f"htons({address[1]})" in line for line in native] == [True] * can_trace()


def test_the_watch_sees_native_code_connect(watched, tmp_path):
    if not can_trace():
        pytest.skip("it needs strace")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        host, port = listener.getsockname()
        address = (
            socket.AF_INET.to_bytes(2, sys.byteorder) + port.to_bytes(2) + socket.inet_aton(host) + bytes(8)
        )
        code = f"import ctypes; libc = ctypes.CDLL(None); libc.connect(libc.socket(2, 1, 0), {address}, 16)"
        python, native = connections(watched(code), tmp_path)
        listener.accept()[0].close()
    assert (python, len(native)) == ([], 1)


def test_predict_opens_no_connection(watched, tmp_path, sample):
    process = watched(PLEURA, "predict", sample("RG1_UNCR.dcm"), "--out", "out", "--dicom")
    assert connections(process, tmp_path) == ([], [])
    assert list(tmp_path.glob("out/dicom/*.dcm"))


def test_evaluate_opens_no_connection(watched, tmp_path):
    table = phantoms.write_table(tmp_path / "data", images=24, seed=9, prefix="stranger")
    assert connections(watched(PLEURA, "evaluate", MODEL, table, "--out", "out"), tmp_path) == ([], [])
    assert (tmp_path / "out/report.html").exists()


def test_serve_opens_no_connection(watched, tmp_path, sample):
    ending_with_its_input = """
import signal, threading
threading.Thread(target=lambda: (sys.stdin.read(), signal.raise_signal(signal.SIGTERM)), daemon=True).start()
"""
    options = ("--port", "0", "--no-browser", "--model", MODEL, "--reviews", "reviews")
    with watched(ending_with_its_input + PLEURA, "serve", *options) as process:
        address = process.stdout.readline().split()[-1]
        assert address.startswith("http://127.0.0.1:")
        with httpx2.Client(base_url=address, timeout=300, trust_env=False) as client:
            client.get("/").raise_for_status()
            film = ("a.dcm", sample("RG1_UNCR.dcm").read_bytes())
            assert len(client.post("/api/predict", files={"files": film}).raise_for_status().json()) == 1
        assert connections(process, tmp_path) == ([], [])
