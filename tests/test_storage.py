"""Locks on result folders, and writes that are whole or absent."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pleura.storage import claimed, locked, replacing, write_json

HOLDER = """
import sys
from pleura.storage import claimed, replacing
with claimed(sys.argv[1]) as folder, replacing(folder / "model.pleura") as partial:
    partial.write_text("half")
    print(flush=True)
    sys.stdin.read()
"""


def test_a_folder_has_one_writer_whose_lock_and_half_file_do_not_outlive_it(tmp_path):
    (tmp_path / ".notes.partial").touch()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(FileExistsError, match="Another job is writing"), claimed(tmp_path):
            pass
        assert len(list(tmp_path.glob(".model.pleura.*.partial"))) == 1
        holder.kill()
    with claimed(tmp_path) as folder:
        write_json(folder / "metrics.json", {})
    assert sorted(path.name for path in tmp_path.iterdir()) == [".notes.partial", "metrics.json"]
    with pytest.raises(FileExistsError, match="already holds"), claimed(tmp_path):
        pass


def test_those_who_wait_take_turns(tmp_path):
    inside = []

    def take_turn(_):
        with locked(tmp_path, wait=True):
            inside.append(None)
            time.sleep(0.001)
            company = len(inside)
            inside.pop()
        return company

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(take_turn, range(24))) == {1}


def test_a_durable_file_is_on_the_disk_before_it_gets_its_name(tmp_path, monkeypatch):
    synced, path = [], tmp_path / "model"
    monkeypatch.setattr(os, "fsync", lambda opened: synced.append((os.fstat(opened).st_ino, path.exists())))
    for target, durable in (tmp_path / "overlay", False), (path, True):
        with replacing(target, durable=durable) as partial:
            partial.write_text("whole")
    assert synced == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]
