import dense_attention
import keras
import numpy as np
import pytest
import scipy.sparse as sp
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from strategies import neighborhoods, seeds

from backends.tf import Neighbors, PPRGATLayer, layouts
from backends.tf.functional import from_scipy
from backends.tf.weights import load_arrays, to_arrays
from pprcore import ppr_neighbors
from pprcore.batches import receptive_field
from pprcore.kernels import fused as attention

KERNELS = ["native", "portable"]
CLOSE = {"rtol": 2e-4, "atol": 2e-5}


def built(*arguments, **options):
    """A layer for 5 features, with no weight left at zero."""
    layer = PPRGATLayer(*arguments, **options)
    layer.build((None, 5))
    random = np.random.default_rng(1)
    layer.set_weights([random.normal(0, 0.5, weight.shape) for weight in layer.weights])
    return layer


def gradients(layer, x, neighbors, **options):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(layer(x, neighbors, training=True, **options) ** 2)
    return tape.gradient(loss, layer.trainable_weights)


def assert_all_close(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert_allclose(one, other, rtol=1e-3, atol=1e-4)


def calls_back(function, *arguments):
    return "PyFunc" in str(function.get_concrete_function(*arguments).graph.as_graph_def())


@pytest.mark.parametrize("options", [{"kernel": "native"}, {"kernel": "portable"}, {"dtype": "float64"}], ids=str)
@settings(max_examples=25)
@given(neighborhoods(), st.booleans(), st.booleans(), st.booleans(), st.sampled_from([0.2, 0, 1.5, -0.3]), seeds)
def test_equals_the_equations(options, matrix, v2, prior, concat, slope, seed):
    layer = built(3, 2, concat, negative_slope=slope, v2=v2, prior=prior, activation="tanh", **options)
    x, w = np.random.default_rng(seed).standard_normal((matrix.shape[1], 5), np.float32), to_arrays(layer)
    source = (x @ w["lin_src.weight"] + w.get("lin_src.bias", 0)).reshape(-1, 2, 3)
    target = (x @ w["lin_dst.weight"] + w["lin_dst.bias"]).reshape(-1, 2, 3) if v2 else None
    beta = w["beta_offset"] + 1 if prior else 0
    heads, attention = dense_attention.attend(matrix, source, target, w["att"], w["ppr_weight"], beta, None, slope)

    out, weights = layer(x, Neighbors.from_csr(matrix, targets_first=True), return_attention=True)
    assert_allclose(out, np.tanh((heads.reshape(-1, 6) if concat else heads.mean(1)) + w["bias"]), **CLOSE)
    assert_allclose(weights, attention, **CLOSE)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("v2", [False, True])
def test_eager_graph_and_xla_gradients_agree_for_unknown_sizes(x, ppr, v2, sparse):
    x = x * (x > 0)
    neighbors = Neighbors.from_csr(ppr[:20], targets_first=True)
    expected = gradients(built(3, 2, v2=v2, kernel="portable"), x, neighbors)
    layer, x = built(3, 2, v2=v2), from_scipy(sp.csr_array(x)) if sparse else x
    signature = [
        (tf.SparseTensorSpec if sparse else tf.TensorSpec)((None, 5)),
        {key: tf.TensorSpec([None], array.dtype) for key, array in neighbors.items()},
    ]
    assert_all_close(gradients(layer, x, neighbors), expected)
    for xla in (False, True):
        step = tf.function(lambda *inputs: gradients(layer, *inputs), signature, jit_compile=xla, autograph=False)
        assert_all_close(step(x, neighbors), expected)
        assert calls_back(step) != xla


@pytest.mark.parametrize("xla", [False, True])
@pytest.mark.parametrize("v2", [False, True])
def test_targets_without_entries_give_the_bias_in_a_users_function(x, v2, xla):
    layer = built(3, 2, v2=v2)
    call = tf.function(layer, jit_compile=xla, autograph=False)
    for matrix in (sp.csr_array(([0.5], ([1], [7])), shape=(4, 30)), sp.csr_array((4, 30))):
        neighbors = Neighbors.from_csr(matrix, targets_first=True)
        out = call(x, neighbors).numpy()
        assert_allclose(out, layer(x, neighbors), **CLOSE)
        assert_array_equal(out[[0, 2, 3]], [layer.bias.numpy()] * 3)


def test_a_default_model_compiles_with_xla_after_export(x, ppr, tmp_path):
    inputs, given = (keras.Input((5,)), Neighbors.inputs()), (x, Neighbors.from_csr(ppr))
    model = keras.Model(inputs, built(3, 2)(*inputs))
    model.export(tmp_path, verbose=False)
    served = tf.saved_model.load(tmp_path)
    assert_allclose(tf.function(lambda pair: served.serve(pair), jit_compile=True)(given), model(given), **CLOSE)


def test_a_persistent_tape_outside_the_function(x, ppr):
    layer, neighbors = built(3, 2), Neighbors.from_csr(ppr)
    with tf.GradientTape(persistent=True) as tape:
        loss = tf.reduce_sum(tf.function(layer)(x, neighbors, training=True) ** 2)
    expected = gradients(built(3, 2, kernel="portable"), x, neighbors)
    assert_all_close(tape.gradient(loss, layer.trainable_weights), expected)


def test_auto_predicts_natively_unless_a_tape_is_open(x, ppr, monkeypatch):
    layer, neighbors, inputs = built(3), Neighbors.from_csr(ppr), (keras.Input(x.shape[1:]), Neighbors.inputs())
    model, expected = keras.Model(inputs, layer(*inputs)), tf.function(layer)(x, neighbors)
    model.compile(loss="mse")
    calls, forward = [], attention.forward
    monkeypatch.setattr(attention, "forward", lambda *a, **options: calls.append(1) or forward(*a, **options))
    assert_all_close([layer(x, neighbors), model.predict_on_batch((x, neighbors))], [expected] * 2)
    assert model.test_on_batch((x, neighbors), expected) < 1e-9
    assert len(calls) == 3
    with tf.GradientTape():
        layer(x, neighbors)
    assert len(calls) == 3


def test_auto_calls_back_from_a_users_function_only_in_training(x, ppr):
    layer, neighbors = built(3), Neighbors.from_csr(ppr)
    assert calls_back(tf.function(lambda: gradients(layer, x, neighbors)))
    assert not calls_back(tf.function(lambda: layer(x, neighbors, training=True)))
    assert not calls_back(tf.function(lambda: layer(x, neighbors)))
    built_native = built(3, kernel="native")
    assert calls_back(tf.function(lambda: built_native(x, neighbors)))
    with pytest.raises(ValueError, match="XLA cannot compile"):
        tf.function(built_native, jit_compile=True)(x, neighbors)


@pytest.mark.parametrize("kernel", KERNELS)
def test_dropout_is_seeded_fresh_and_unbiased(kernel):
    x, neighbors = np.ones((200, 5), np.float32), Neighbors.from_csr(sp.csr_array(np.ones((200, 200))))
    layer, twin = (built(1, 4, dropout=0.5, bias=False, seed=3, kernel=kernel) for _ in range(2))
    step = tf.function(lambda: layer(x, neighbors, training=True))
    first, plain = step(), layer(x, neighbors)
    assert_allclose(first, twin(x, neighbors, training=True), **CLOSE)
    assert not np.allclose(first, step())
    assert np.mean(first / plain) == pytest.approx(1, abs=0.01)
    assert np.std(first / plain) == pytest.approx(200**-0.5, rel=0.15)


def test_the_backward_pass_drops_what_the_forward_pass_dropped(x, ppr):
    layer = built(3, 2, dropout=0.5, bias=False)
    layer.att.assign(0 * layer.att)

    @tf.function
    def both_sides():  # the output is now linear in W, so it equals W times its gradient
        with tf.GradientTape() as tape:
            total = tf.reduce_sum(layer(x, Neighbors.from_csr(ppr), training=True))
        return total, tf.reduce_sum(tape.gradient(total, layer.source_kernel) * layer.source_kernel)

    assert_allclose(*both_sides(), rtol=1e-4)


def test_gradients_that_the_kernel_lacks_are_never_silently_zero(x, ppr):
    neighbors = tf.nest.map_structure(tf.constant, Neighbors.from_csr(ppr))

    def of_scores_and_attention(layer):
        with tf.GradientTape() as tape:
            tape.watch(neighbors["scores"])
            out = layer(x, neighbors, training=True)
        with tf.GradientTape() as other:
            loss = tf.reduce_sum(layer(x, neighbors, training=True, return_attention=True)[1] ** 2)
        return tape.gradient(out, neighbors["scores"]), other.gradient(loss, layer.att)

    def second_derivative(layer):
        with tf.GradientTape() as tape:
            penalty = tf.reduce_sum(gradients(layer, x, neighbors)[0] ** 2)
        return tape.gradient(penalty, layer.att)

    assert_all_close(of_scores_and_attention(built(3)), of_scores_and_attention(built(3, kernel="portable")))
    assert np.any(second_derivative(built(3, kernel="portable")))
    with pytest.raises(ValueError, match="second derivatives"):
        second_derivative(built(3))


def test_the_cached_transpose_follows_any_change(monkeypatch):
    x = np.random.default_rng(0).standard_normal((40, 5), np.float32)
    matrix = sp.csr_array(np.tril(np.full((40, 40), 0.1, np.float32)))
    layer, reference = built(3), built(3, kernel="portable")
    gradients(layer, x, Neighbors.from_csr(matrix))
    for array, value in ((matrix.data, 0.9), (matrix.indices, 30)):
        array[2] = value  # not among the sampled entries
        neighbors = Neighbors.from_csr(matrix)
        assert_all_close(gradients(layer, x, neighbors), gradients(reference, x, neighbors))
    monkeypatch.setattr(layouts, "check_compressed", None)  # a rebuild would now fail
    gradients(layer, x, Neighbors.from_csr(matrix))


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(layouts, "MOST_BYTES", 0)
    builds = []
    double = layouts.remembered(lambda array: builds.append(array[0]) or (2 * array,))
    for value in (0, 1, 2, 3, 4, 4, 1, 0):
        assert double(np.array([value]))[0] == 2 * value
    assert builds == [0, 1, 2, 3, 4, 0]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_keeps_the_scores(policy, kernel):
    scores = np.array([[0.5, 0.5001], [0.3, 0.7]], np.float32)  # the first two are equal in half precision
    layer = PPRGATLayer(3, dtype=policy, kernel=kernel, attention_initializer="zeros")
    x, neighbors = np.eye(2, 5, dtype=np.float32), Neighbors.from_csr(sp.csr_array(scores))
    out, attention = layer(x, neighbors, return_attention=True)
    assert (out.dtype, attention.dtype) == (policy.removeprefix("mixed_"), "float32")
    assert_allclose(attention[:, 0], (scores / scores.sum(1, keepdims=True)).ravel(), rtol=1e-6)
    assert_allclose(tf.cast(out, "float32"), scores @ layer.source_kernel.numpy()[:2], atol=0.01)
    assert {gradient.dtype for gradient in gradients(layer, x, neighbors)} == {tf.float32}


def test_float64(x, ppr):
    out = built(3, dtype="float64")(x, Neighbors.from_csr(ppr), training=True)
    assert out.dtype == "float64"
    assert_allclose(out, built(3)(x, Neighbors.from_csr(ppr)), **CLOSE)


def test_symbolic_shapes():
    x, neighbors = keras.Input((5,)), Neighbors.inputs()
    out, attention = PPRGATLayer(3, heads=4, dtype="mixed_float16")(x, neighbors, return_attention=True)
    assert (out.shape, out.dtype, attention.shape, attention.dtype) == ((None, 12), "float16", (None, 4), "float32")
    assert PPRGATLayer(3, heads=4, concat=False)(keras.Input((5,), batch_size=9), neighbors).shape == (None, 3)


def test_initializers_regularizers_and_constraints():
    layer = PPRGATLayer(3, 2, v2=True, use_bias=False, kernel_regularizer="l1", attention_constraint="non_neg")
    layer.build((None, 5))
    weights = to_arrays(layer)
    assert set(weights) == {"lin_src.weight", "lin_dst.weight", "att", "ppr_weight", "beta_offset"}
    assert not np.allclose(weights["lin_src.weight"], weights["lin_dst.weight"])
    assert_allclose(layer.losses, [0.01 * abs(weights[f"lin_{side}.weight"]).sum() for side in ("src", "dst")], 1e-5)
    assert {weight.name for weight in layer.weights if weight.constraint} == {"att", "ppr_weight"}
    assert PPRGATLayer.from_config(layer.get_config()).get_config() == layer.get_config()


@pytest.mark.parametrize("kernel", KERNELS)
def test_own_scores_count_and_isolated_targets_work(x, kernel):
    layer = built(3, kernel=kernel)
    high, low = (layer(x[:2], Neighbors.from_csr(sp.csr_array([[own, 0.1], [0.5, 0.5]]))) for own in (0.9, 0.2))
    assert not np.allclose(high[0], low[0])

    ppr = ppr_neighbors(np.array([[0, 1, 2], [1, 2, 0]]), num_nodes=30)
    nodes, (block,) = receptive_field(ppr, [9, 5], 1)
    full = layer(x, Neighbors.from_csr(ppr)).numpy()
    assert_allclose(layer(x[nodes], Neighbors.from_csr(block, targets_first=True)), full[[9, 5]], **CLOSE)


def test_bad_arguments_name_their_cause(x, ppr):
    layer, neighbors = built(3), Neighbors.from_csr(ppr)
    for message, call in {
        "must be Neighbors.from_csr": lambda: layer(x, ppr),
        "'scores'": lambda: layer(x, {"indptr": ppr.indptr, "indices": ppr.indices}),
        "no PPR scores": lambda: Neighbors.from_csr(ppr.astype(bool)),
        "targets_first": lambda: Neighbors.from_csr(ppr[:4]),
        r"shape \(nodes, 5\)": lambda: layer(x[:, :4], neighbors),
        "30 targets, but x has only 20": lambda: layer(x[:20], neighbors),
        "disagree in length": lambda: layer(x, neighbors | {"scores": neighbors["scores"][:1]}),
        "kernel must be": lambda: PPRGATLayer(3, kernel="triton"),
        "units": lambda: PPRGATLayer(0),
    }.items():
        with pytest.raises((TypeError, ValueError), match=message):
            call()


@pytest.mark.parametrize(
    ("key", "position", "value"), [("indices", 3, 30), ("indices", 3, -1), ("indptr", 3, 0), ("indptr", -1, 10**6)]
)
def test_corrupt_neighbors_raise_or_under_xla_give_nan(x, ppr, key, position, value):
    neighbors = Neighbors.from_csr(ppr)
    neighbors[key][position] = value
    for layer in (built(3, kernel=kernel) for kernel in [*KERNELS, "auto"]):
        for call in (layer, tf.function(layer, autograph=False)):
            with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="neighbors"):
                call(x, neighbors)
    assert np.isnan(tf.function(layer, jit_compile=True, autograph=False)(x, neighbors)).any()


def test_float_indices_that_may_be_rounded_are_refused(x):
    neighbors = Neighbors.from_csr(sp.csr_array(np.ones((30, 30))))
    assert_array_equal(built(3)(x, {k: v.astype("float32") for k, v in neighbors.items()}), built(3)(x, neighbors))
    with pytest.warns(UserWarning, match="autocast=False"), pytest.raises(ValueError, match="cannot count past 256"):
        built(3)(x, {key: tf.cast(array, "bfloat16") for key, array in neighbors.items()})


def test_arrays_that_do_not_fit_change_nothing():
    layer = built(3)
    before = to_arrays(layer)
    zeros = {name: 0 * array for name, array in before.items()}
    with pytest.raises(ValueError, match=r"bias has shape \(2,\)"):
        load_arrays(layer, zeros | {"bias": np.zeros(2)})
    with pytest.raises(ValueError, match=r"unexpected.*lin_dst"):
        load_arrays(layer, to_arrays(built(3, v2=True)))
    with pytest.raises(ValueError, match="no weights yet"):
        load_arrays(PPRGATLayer(3), zeros)
    assert_array_equal(to_arrays(layer)["att"], before["att"])
