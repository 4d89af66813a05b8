import dense_attention
import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from backends.tf import Neighbors, PPRGATLayer
from backends.tf.weights import to_arrays


@pytest.fixture
def edge_attr(ppr):
    return np.random.default_rng(0).standard_normal((ppr.nnz, 3), np.float32)


@pytest.mark.parametrize("kernel", ["native", "portable"])
@pytest.mark.parametrize("v2", [False, True])
def test_outputs_and_gradients_follow_the_equations(x, ppr, edge_attr, v2, kernel):
    layer, watched = PPRGATLayer(4, heads=2, v2=v2, kernel=kernel, bias=False, edge_dim=3), tf.constant(edge_attr)
    with tf.GradientTape() as tape:
        tape.watch(watched)
        out = layer(x, Neighbors.from_csr(ppr), edge_attr=watched)
        loss = tf.reduce_sum(tf.sin(out))
    weights = to_arrays(layer)

    def expected(attributes, matrix):
        source, target = (x @ weights[f"lin_{side}.weight"] for side in ("src", "dst" if v2 else "src"))
        tables = source.reshape(-1, 2, 4), target.reshape(-1, 2, 4) if v2 else None
        terms = (attributes @ matrix).reshape((-1, 2, 4) if v2 else (-1, 2))
        return dense_attention.attend(ppr, *tables, weights["att"], weights["ppr_weight"], 1, terms)[0].reshape(-1, 8)

    given = edge_attr, weights["lin_edge.weight"]
    assert_allclose(out, expected(*given), atol=1e-5)
    for which, grad in enumerate(tape.gradient(loss, [watched, layer.edge_kernel])):
        direction = np.random.default_rng(1).standard_normal(grad.shape)
        up, down = (
            np.sin(
                expected(*(array + step * direction if i == which else array for i, array in enumerate(given)))
            ).sum()
            for step in (1e-7, -1e-7)
        )
        assert np.sum(grad * direction) == pytest.approx((up - down) / 2e-7, rel=1e-3, abs=1e-4)


def test_a_functional_model_is_saved_and_loaded(tmp_path, x, ppr, edge_attr):
    inputs = keras.Input(x.shape[1:]), Neighbors.inputs(), keras.Input((3,))
    model = keras.Model(inputs, PPRGATLayer(4, edge_dim=3)(*inputs[:2], edge_attr=inputs[2]))
    given = x, Neighbors.from_csr(ppr), edge_attr
    model.save(tmp_path / "model.keras")
    assert_allclose(keras.saving.load_model(tmp_path / "model.keras").predict_on_batch(given), model(given), atol=1e-6)


def test_attributes_that_do_not_fit_are_named(x, ppr, edge_attr):
    for edge_dim, given in ((None, edge_attr), (3, None), (2, edge_attr), (3, edge_attr[:1])):
        with pytest.raises(ValueError, match=r"edge_attr (is|must)"):
            PPRGATLayer(4, edge_dim=edge_dim)(x, Neighbors.from_csr(ppr), edge_attr=given)
