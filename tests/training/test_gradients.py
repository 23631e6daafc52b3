"""The loop's ways of fitting a GPU: what the CPU can show of them, and the rest where there is CUDA."""

import math

import numpy as np
import pytest
import torch
from torch import nn

from pleura import PleuraError
from pleura.recipes.neural import Course
from pleura.training import examples as examples_module
from pleura.training import hardware
from pleura.training.augmentation import augment, reframe
from pleura.training.examples import Examples
from pleura.training.loop import Trainer
from pleura.training.losses import named_loss

CPU = torch.device("cpu")
cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


class Network(nn.Sequential):
    most = math.inf  # images that fit in its memory
    shortage = torch.OutOfMemoryError

    def logits(self, inputs):
        if len(inputs) > self.most:
            raise self.shortage
        return self(inputs)


class Points(Examples):
    """With a further tensor and a further loss."""

    constant, readings = True, 0

    def __init__(self, exclusive=False):
        self.points = torch.randn(512, 3, generator=torch.Generator().manual_seed(1))
        labels = torch.eye(3)[self.points.argmax(1)] if exclusive else (self.points > 1).float()
        super().__init__(labels.numpy(), exclusive=exclusive)

    def read(self, rows):
        self.readings += 1
        return self.points[rows]

    def batch(self, inputs, draw):
        return inputs, inputs.abs()

    def score(self, network, inputs, weights):
        logits = network.logits(inputs)
        return logits, (weights * logits**2).sum(1) / 100


class Waiting(Points):
    def score(self, network, inputs, weights):
        assert weights.sum().item()
        return super().score(network, inputs, weights)


@pytest.fixture(autouse=True)
def float32(monkeypatch):
    monkeypatch.setattr(hardware, "computes_bfloat16", lambda _: False)


def trainer(examples=None, device=CPU, most=math.inf, **course):
    torch.manual_seed(0)
    network = Network(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 3))
    network.most = most
    return Trainer(network, Course(**{"epochs": 2, "lr": 0.01, **course}), examples or Points(), device)


def weights(trainer, seconds_left=0):
    for number in (1, 2):
        trainer.train_epoch(number, seconds_left)
    return nn.utils.parameters_to_vector(trainer.network.parameters()).detach().cpu()


@pytest.mark.parametrize("exclusive", [False, True])
def test_out_of_memory_takes_pieces_with_the_whole_batchs_gradient(exclusive, capsys):
    points = Points(exclusive)
    small, roomy = trainer(points, most=6), trainer(points).network
    batch, labels = points.batch(points.points[:21], None), torch.tensor(points.labels[:21])
    logits, further = points.score(roomy, *batch)
    (named_loss("weighted", logits, labels, exclusive=exclusive) + further.mean()).backward()
    torch.testing.assert_close(small.gradients.compute(batch, labels, 0), logits)
    torch.testing.assert_close(*([one.grad for one in own.parameters()] for own in (small.network, roomy)))
    assert "in 4 pieces" in capsys.readouterr().err


def test_a_run_fits_its_memory_or_says_why_not():
    assert trainer(most=4).fit(Points())[-1].validation["auroc"] > 0.9
    with pytest.raises(PleuraError, match="out of memory even on 2 images"):
        trainer(most=1).fit(Points())


def test_a_shortage_that_is_only_told_in_words_leads_to_pieces_too(monkeypatch):
    monkeypatch.setattr(Network, "shortage", RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)"))
    torch.testing.assert_close(weights(trainer(most=4)), weights(trainer()))
    monkeypatch.setattr(Network, "shortage", RuntimeError("another fault"))
    with pytest.raises(RuntimeError, match="another fault"):
        weights(trainer(most=4))


def test_examples_that_fit_on_the_device_are_read_once(monkeypatch):
    expected = weights(trainer())
    for room, readings in [(512 * 12, 1 + 2), (512 * 12 - 1, 1 + 2 * 32)]:
        monkeypatch.setattr(examples_module, "spare_bytes", lambda _, room=room: room)
        points = Points()
        assert weights(trainer(points)).equal(expected)
        assert points.readings == readings


def test_a_failed_compilation_is_told_and_changes_nothing(monkeypatch, capsys):
    monkeypatch.setattr(torch, "compile", lambda *_, **__: lambda *_: 1 / 0)
    for seconds_left in (60, 3600):
        compiling = trainer()
        compiling.gradients.may_compile = True
        assert weights(compiling, seconds_left).equal(weights(trainer()))
        assert ("without compiling" in capsys.readouterr().err) == (seconds_left == 3600)


def test_a_loss_that_is_no_number_stops_the_epoch_early():
    points = Points()
    points.points[:] = np.nan
    with pytest.raises(PleuraError, match="no longer a number"):
        trainer(points, batch_size=2).train_epoch(1)
    assert points.readings < 24  # of 256


@pytest.mark.parametrize("kind", ["affine", "skew", "shift", "none"])
def test_augmentation_never_needs_a_value_from_the_device(kind):
    """The meta device has no values to give."""
    assert augment(reframe(torch.empty(4, 2, 40, 40, device="meta"), most=0.1), kind, 32).shape == (
        4,
        2,
        32,
        32,
    )


@cuda
@pytest.mark.parametrize(
    ("examples", "seconds_left", "falls_back"),
    [(Points, 0, False), (Points, 3600, False), (Waiting, 0, True)],
)
def test_on_cuda_recorded_and_compiled_steps_train_as_the_cpu_does(examples, seconds_left, falls_back):
    quick = trainer(examples(), hardware.pick_device("cuda"))
    torch.testing.assert_close(weights(quick, seconds_left), weights(trainer()), rtol=0, atol=1e-3)
    assert quick.examples.kept.is_cuda
    assert (quick.gradients.replayed.failed, quick.gradients.may_compile) == (falls_back, True)
    assert torch.rand(1, device="cuda") < 1
