import pytest
import torch

from pleura.networks import neighbours
from pleura.networks.neighbours import Graph


@pytest.fixture
def small_cells(monkeypatch):
    """Makes a few thousand nodes a large graph."""
    return lambda cell: [monkeypatch.setattr(neighbours, name, cell) for name in ("EXACT_UP_TO", "CELL")]


def features(count):
    generator = torch.Generator().manual_seed(0)
    return (torch.randn(count, 8, generator=generator) @ torch.randn(8, 100, generator=generator)).relu()


def compared_pairs(nodes):
    return sum(len(rows) * len(columns) for rows, columns in neighbours._blocks(nodes, len(nodes)))


def test_a_large_graph_has_nearly_all_true_links_and_none_within_a_group(small_cells):
    nodes, groups = features(1000).repeat_interleave(3, 0), torch.arange(3000) // 3
    nodes += 0.1 * features(3000).flip(0)
    exact = Graph(nodes, groups, 2700, 10)
    small_cells(50)
    state = torch.get_rng_state()
    graph = Graph(nodes, groups, 2700, 10)
    assert torch.get_rng_state().equal(state)
    assert 0.97 < (graph.neighbours[:, :, None] == exact.neighbours[:, None]).any(2).float().mean() < 1
    assert (groups[graph.neighbours] != groups[:, None]).all()
    assert graph.neighbours.max() < 2700
    assert all(len(set(row)) == 10 for row in graph.neighbours.tolist())
    assert (graph.weights - exact.weights).abs().mean() < 0.005


@pytest.mark.parametrize(
    "make", [features, lambda count: torch.ones(count, 100), lambda count: torch.zeros(count, 100)]
)
def test_each_node_is_compared_with_a_bounded_number_of_others(small_cells, make):
    small_cells(50)
    nodes = torch.nn.functional.normalize(make(5000))
    assert compared_pairs(nodes) <= 5000 * neighbours.CELLS_SEARCHED * 2 * 50
    assert Graph(nodes, torch.arange(5000), 5000, 10).weights.isfinite().all()
