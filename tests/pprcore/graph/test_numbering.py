import networkx as nx
import numpy as np
import pytest

from pprcore import Graph, approx_ppr_topk, exact_ppr, related

SHUFFLED = nx.Graph([(2, 0), (0, 1), (1, 3)])


@pytest.mark.parametrize("function", [approx_ppr_topk, exact_ppr, related])
@pytest.mark.parametrize("choice", [{"sources": [0]}, {"personalization": [1, 0, 0, 0]}])
def test_a_number_that_could_mean_two_nodes_is_asked_about(function, choice):
    with pytest.raises(ValueError, match=f"does {next(iter(choice))} go by"):
        function(SHUFFLED, **choice)
    for clear in nx.path_graph(4), nx.path_graph("dcba"), nx.path_graph([30, 10, 20, 40]):
        assert function(clear, **choice).shape == (1, 4)


def test_both_answers_work():
    by_number = exact_ppr(nx.to_scipy_sparse_array(SHUFFLED, sorted(SHUFFLED)), sources=[0])[0]
    by_order = exact_ppr(Graph(SHUFFLED), sources=[0])[0]
    for row, order in (by_number, sorted(SHUFFLED)), (by_order, list(SHUFFLED)):
        expected = nx.pagerank(SHUFFLED, 0.75, {order[0]: 1}, tol=1e-10, max_iter=1000)
        np.testing.assert_allclose(row, [expected[node] for node in order], atol=1e-6)
