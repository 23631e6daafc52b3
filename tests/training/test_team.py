"""Two real processes on gloo, over the loopback interface."""

import re
import signal
import sys

import phantoms
import processes
import pytest
import torch
from safetensors.torch import load_file

from pleura.training.team import Launch, launch_of

LOOPBACK = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def torchrun(rank):
    return {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": "2"}


def srun(rank, nodes="localhost"):
    values = {"PROCID": rank, "LOCALID": rank, "STEP_NUM_TASKS": 2, "JOB_ID": 7, "STEP_ID": 0}
    return {f"SLURM_{name}": str(value) for name, value in values.items()} | {"SLURM_STEP_NODELIST": nodes}


def test_two_processes_train_as_one_does_and_end_together(tmp_path):
    data = phantoms.write_table(tmp_path / "data", images=70)
    # A batch of two tiles, which the processes divide unevenly, with deformed copies in it.
    settings = {"batch_size": 67, "balance": 35, "elastic": 30, "epochs": 2, "lr": 1e-3}

    def pair(launcher, *tweaks):
        meeting = LOOPBACK | {"MASTER_PORT": processes.free_port()}
        started = [
            processes.Training(
                *(tmp_path / f"log{rank}", data, tmp_path / f"run{rank}", "--resume"),
                tweaks=[
                    (processes.keep_weights_and_stop, tmp_path / f"weights{rank}"),
                    *(tweaks if rank else ()),
                ],
                environment=meeting | launcher(rank),
                **settings,
            )
            for rank in range(2)
        ]
        return zip(*(one.wait() for one in started), strict=True)

    tweaks = [(processes.keep_weights_and_stop, tmp_path / "weights")]
    status, alone = processes.Training(
        tmp_path / "log", data, tmp_path / "run", tweaks=tweaks, **settings
    ).wait()
    assert status == 0, alone

    statuses, messages = pair(srun, (processes.signal_in_epoch, 2, signal.SIGKILL))
    assert statuses == (2, -signal.SIGKILL), messages
    assert "Another process of this run has stopped" in messages[0]
    statuses, (first, second) = pair(torchrun)
    assert statuses == (0, 0), (first, second)

    torch.testing.assert_close(
        load_file(tmp_path / "weights0"), load_file(tmp_path / "weights"), rtol=0, atol=1e-4
    )
    assert (
        re.findall(r"2/2: (loss.*?AUROC \S+)", first) == re.findall(r"2/2: (loss.*?AUROC \S+)", alone) != []
    )
    scored = [re.findall(r"<\d+>", text) for text in (first, second, alone)]
    assert all(scored)
    assert (scored[0] + scored[1]) * 2 == scored[2]  # alone, it did both epochs
    assert "after epoch 1" in first
    assert "Epoch" not in second
    assert not (tmp_path / "run1").exists()
    assert not (tmp_path / "weights1").exists()


@pytest.mark.parametrize(
    ("nodes", "first"),
    [("gpu[03-05,9],x", "gpu03"), ("a,b[1-2]", "a"), ("r[1,4]n[07-08]", "r1n07"), ("one", "one")],
)
def test_slurm_tasks_meet_on_the_steps_first_node(nodes, first):
    assert launch_of(srun(1, nodes)) == Launch(1, 2, 1, f"tcp://{first}:20217")


def test_a_batch_script_is_alone_and_torchrun_outranks_slurm():
    assert launch_of({"SLURM_NTASKS": "4", "SLURM_PROCID": "0"}) == Launch()
    assert launch_of(srun(0) | torchrun(1)) == Launch(1, 2, 1, "env://")
