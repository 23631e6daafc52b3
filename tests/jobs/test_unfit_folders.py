"""What is said of a folder that cannot be written, and of shards that do not belong together."""

import errno
from pathlib import Path

import pytest

from pleura.jobs.shards import Shard, finishing
from pleura.storage import cache_folder, locked, new_folder


@pytest.mark.parametrize("make", [new_folder, lambda path: locked(path).__enter__(), None])
def test_a_read_only_folder_is_named_with_the_way_out(make, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setenv("PLEURA_CACHE", str(tmp_path / "out"))
    monkeypatch.setattr(Path, "mkdir", refuse)
    advice = "choose another" if make else "set PLEURA_CACHE"
    with pytest.raises(PermissionError, match=rf"out cannot be written \(Read-only file system\); {advice}"):
        make(tmp_path / "out") if make else cache_folder()


def test_a_shard_says_which_are_awaited_and_that_those_of_another_job_do_not_count(tmp_path, capsys):
    def said(job, number):
        with finishing(tmp_path, job, Shard(number, 3), lambda _: None) as desk:
            assert desk is None
        return capsys.readouterr().err

    assert said("one", 1) == "Shards still to be run: 2, 3.\n"
    assert said("one", 3) == "Shards still to be run: 2.\n"
    assert said("other", 2).startswith("Shards still to be run: 1, 3.\nShards that ended in")
