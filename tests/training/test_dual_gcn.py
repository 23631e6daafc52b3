import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from pleura.networks.dual_gcn import DualGCN, Linked
from pleura.recipes.dgcnn import DualGraphRecipe
from pleura.training.dual_gcn import agreement_weight, nearest_strangers, normalised, ppmi, train_dual_gcn


def test_nodes_link_only_to_other_patients():
    nodes, groups = torch.tensor([[0.0], [1], [3], [7], [8]]), np.array([0, 0, 1, 2, 2])
    assert nearest_strangers(nodes, groups, 2).tolist() == [[2, 3], [2, 3], [1, 0], [2, 1], [2, 1]]
    assert nearest_strangers(nodes, groups, 10).shape == (5, 3)


def test_ppmi_of_two_pairs():
    # Each node has a quarter of all meetings, and three in four of them are with its partner.
    matrix = ppmi(np.array([[1], [0], [3], [2]]), np.random.default_rng(0)).toarray()
    assert matrix == pytest.approx(np.kron(np.eye(2), [[0, np.log(3)], [np.log(3), 0]]), abs=0.15)


def test_normalising_divides_by_the_roots_of_both_degrees():
    found = normalised(csr_array([[1.0, 3, 0], [3, 6, 0], [0, 0, 0]])).toarray()
    assert found == pytest.approx(np.array([[1 / 4, 1 / 2, 0], [1 / 2, 2 / 3, 0], [0, 0, 0]]))


def test_the_regulariser_ramps_up_to_epoch_120():
    assert [agreement_weight(epoch) for epoch in (0, 120, 500)] == pytest.approx([15 * np.exp(-5), 15, 15])


def test_a_new_node_scores_as_it_would_in_the_whole_graph():
    torch.manual_seed(0)
    nodes, network = torch.randn(31, 4), DualGCN(4, 8, 3, 0.3).eval()
    nearest = torch.cdist(nodes, nodes[:30]).fill_diagonal_(torch.inf).topk(5, largest=False).indices
    graph = (torch.zeros(31, 31).scatter(1, nearest, 1) + 2 * torch.eye(31)) / 7
    logits, linked, _ = Linked(network, nodes[:30], graph[:30, :30], 5, 2 / 7)(nodes[30])
    assert torch.allclose(logits, network(graph, graph @ nodes)[30], atol=1e-6)
    assert linked.tolist() == nearest[30].tolist()


def test_it_learns_many_labels_with_some_unknown():
    random = np.random.default_rng(0)
    nodes = random.normal(size=(400, 4)).astype(np.float32)
    truth = nodes[:, :2] > 0
    labels = np.where(random.random((300, 2)) < 0.3, np.nan, truth[:300]).astype(np.float32)
    network = train_dual_gcn(nodes[:300], labels, np.arange(300), DualGraphRecipe(), exclusive=False)
    called = np.array([(network(torch.tensor(node))[0] > 0).tolist() for node in nodes[300:]])
    assert (called == truth[300:]).mean() > 0.9
