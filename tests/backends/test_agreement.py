"""With the same weights, the two backends compute the same."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from strategies import graphs, random_graph, seeds

from pprcore import Graph, ppr_neighbors
from pprgat.datasets import Dataset
from pprgat.research.experiment import Experiment
from pprgat.training import recipe

torch = pytest.importorskip("torch")
tf = pytest.importorskip("tensorflow")

import backends.tf  # noqa: E402
import backends.torch  # noqa: E402
from backends.tf import weights as keras_weights  # noqa: E402
from backends.torch import weights as torch_weights  # noqa: E402


def assert_close(found, expected, name=""):
    expected = expected.detach().numpy()
    assert_allclose(found, expected, rtol=1e-4, atol=1e-4 * max(1, np.abs(expected).max(initial=0)), err_msg=name)


@pytest.mark.parametrize("kernel", ["native", "portable"])
@pytest.mark.parametrize("mode", ["topk", "local"])
@pytest.mark.parametrize("v2", [False, True])
@settings(max_examples=15)
@given(
    graphs(),
    st.fixed_dictionaries(
        {"heads": st.integers(1, 4), "concat": st.booleans(), "bias": st.booleans(), "prior": st.booleans()}
    ),
    st.integers(1, 9),
    st.sampled_from([1, 0.4]),
    seeds,
)
def test_layers_agree_in_outputs_and_gradients(kernel, mode, v2, graph, options, units, share, seed):
    random = np.random.default_rng(seed)
    ppr = ppr_neighbors(graph, mode, k=6)[: max(1, int(share * graph.shape[0]))]
    x = random.standard_normal((ppr.shape[1], 5), np.float32)
    ours = backends.tf.PPRGATLayer(units, v2=v2, kernel=kernel, **options)
    ours.build(x.shape)
    ours.set_weights([random.normal(0, 0.5, weight.shape) for weight in ours.weights])
    theirs = backends.torch.PPRGATLayer(5, units, v2=v2, **options)
    torch_weights.load_arrays(theirs, keras_weights.to_arrays(ours))
    grad = random.standard_normal((ppr.shape[0], ours.width), np.float32)

    their_x, our_x = torch.tensor(x, requires_grad=True), tf.Variable(x)
    expected = theirs(their_x, backends.torch.Neighbors.from_csr(ppr, targets_first=True), return_attention=True)
    expected[0].backward(torch.tensor(grad))
    with tf.GradientTape() as tape:
        found = ours(our_x, backends.tf.Neighbors.from_csr(ppr, targets_first=True), return_attention=True)
    sources = {name: ours.named_weights()[name] for name, _ in theirs.named_parameters()} | {"x": our_x}
    gradients = tape.gradient(found[0], sources, tf.constant(grad))

    assert_close(found[0], expected[0])
    assert_close(found[1], expected[1])
    for name, tensor in [*theirs.named_parameters(), ("x", their_x)]:
        assert_close(tf.convert_to_tensor(gradients[name]), tensor.grad, name)


@pytest.mark.parametrize(
    ("model", "graphs", "options"),
    [
        ("pprgat", 1, {"dense_layers": 1, "attention_layers": 1, "activation": "relu", "out_heads": 2}),
        ("pprgatv2-local", 1, {"output_layers": 1, "skip": True, "residual": True, "norm": True, "anneal": True}),
        ("gat", 1, {"averaging": 0.7, "skip": True}),
        ("pprgatv2", 1, {"lasso": 0.05, "attention_decay": 0.5, "equalize": True, "skip": True}),
        ("mlp", 2, {"dense_layers": 1}),
    ],
)
def test_trainers_take_the_same_steps(model, graphs, options, monkeypatch):
    """Without dropout, and from the same weights. The data set of two graphs has several labels per node."""
    from pprgat.training import keras_trainer, torch_trainer

    random = np.random.default_rng(0)
    features = sp.random_array((60, 12), density=0.4, format="csr", dtype=np.float32, rng=random)
    labels = random.integers(3, size=60) if graphs == 1 else random.integers(2, size=(60, 3))
    ids = None if graphs == 1 else np.arange(60) // 30
    data = Dataset("random", Graph(random_graph(60, 150)), features, labels, 3, *np.split(np.arange(60), 3), ids)
    fixed = {"input_dropout": 0, "dropout": 0, "attention_dropout": 0, "hidden": 8, "heads": 2, "weight_decay": 0.02}
    chosen = recipe.load("random", model, overrides=fixed | options | {"epochs": 12, "validate_every": 3})
    ours, theirs = (Experiment(data, chosen, backend) for backend in ("keras", "torch"))

    torch.manual_seed(0)
    their_model = torch_trainer.build_model(chosen, {"features": 12}, 3)
    for parameter in their_model.parameters():  # at 0, a bias that the softmax cancels would follow rounding noise
        parameter.data += 0.1 * torch.randn_like(parameter)
    our_model = keras_trainer.build_model(chosen, 12, 3)
    keras_weights.load_arrays(our_model, torch_weights.to_arrays(their_model))
    monkeypatch.setattr("backends.common.penalties.LASSO_DELAY", 4)
    monkeypatch.setattr(torch_trainer, "build_model", lambda *arguments: their_model)
    monkeypatch.setattr(keras_trainer, "build_model", lambda *arguments: our_model)
    our_reports, their_reports = (
        [(check.epoch, check.val_score) for check in each.trainer.fit(0).history] for each in (ours, theirs)
    )

    assert our_reports == their_reports
    assert ours.score(our_model, data.test) == theirs.score(their_model, data.test)
    for name, array in keras_weights.to_arrays(our_model).items():
        # Keras's Adam adds its epsilon before the bias correction, which shows where a gradient is almost zero.
        assert_allclose(array, their_model.state_dict()[name], atol=2e-3, err_msg=name)
