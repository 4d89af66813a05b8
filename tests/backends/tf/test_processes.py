"""What only a new process can show: reloading, serving, other backends and missing frameworks."""

import json

import hidden_modules
import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose
from processes import python

from backends.tf import PPRGAT, GraphDataset, Neighbors, PPRGATLayer


def without(*modules):
    return f"import runpy, sys; runpy.run_path({hidden_modules.__file__!r})['hide'](*{modules!r})"


class AlwaysDropping(keras.Model):
    def __init__(self):
        super().__init__()
        self.attention = PPRGATLayer(2, dropout=1e-9)

    def call(self, inputs):
        return self.attention(*inputs, training=True)


@pytest.fixture
def models(x, ppr, tmp_path, monkeypatch):
    """Two models with unusual options, trained on a graph of another size than the one that is stored."""
    monkeypatch.chdir(tmp_path)
    np.savez("graph.npz", x=x, indptr=ppr.indptr, indices=ppr.indices, scores=ppr.data)
    features, neighbors = keras.Input((5,), name="x"), Neighbors.inputs()
    layer = PPRGATLayer(3, 2, False, 0.3, 0.05, v2=True, prior=False, activation="tanh", kernel_regularizer="l2")
    models = {
        "functional": keras.Model((features, neighbors), layer(features, neighbors, return_attention=True)[0]),
        "ready": PPRGAT(2, 3, heads=2, output_layers=1, skip=True, norm=True, residual=True, weight_decay=0.1),
    }
    for model, nodes in zip(models.values(), (None, [1, 4]), strict=True):
        model.compile("adam", "mse")
        model.train_on_batch(*GraphDataset(x[:7], ppr[:7, :7], x[:7, :3], nodes)[0])
    return models


def test_keras_files_reload_and_train_on_without_torch(models, x, ppr):
    for name, model in models.items():
        model.save(f"{name}.keras")
    python(f"""
        {without("torch")}
        import keras, numpy as np, backends.tf
        neighbors = dict(np.load("graph.npz"))
        inputs = neighbors.pop("x"), neighbors
        for name in {list(models)}:
            model = keras.saving.load_model(name + ".keras")
            np.save(name, model.predict_on_batch(inputs))
            assert np.isfinite(model.train_on_batch(inputs, inputs[0][:, :3]))
    """)
    for name, model in models.items():
        assert_allclose(np.load(f"{name}.npy"), model((x, Neighbors.from_csr(ppr))), atol=1e-5)


def test_exported_models_serve_another_graph_with_tensorflow_alone(models, x, ppr):
    models["subclassed"] = AlwaysDropping()
    models["subclassed"]((x[:7], Neighbors.from_csr(ppr[:7, :7])))
    for name, model in models.items():
        model.export(name, verbose=False)
    python(f"""
        {without("backends", "pprcore", "torch", "jax")}
        import numpy as np, tensorflow as tf
        neighbors = dict(np.load("graph.npz"))
        x = neighbors.pop("x")
        for name in {list(models)}:
            served = tf.saved_model.load(name)
            np.save(name, served.serve((x, neighbors)))
            try:
                served.serve((x[:20], neighbors))
                sys.exit("too few rows were accepted")
            except tf.errors.InvalidArgumentError:
                pass
    """)
    for name, model in models.items():
        assert_allclose(np.load(f"{name}.npy"), model((x, Neighbors.from_csr(ppr))), atol=1e-5)


def test_a_native_model_is_refused_at_export(x, ppr, tmp_path):
    model = PPRGAT(2, 2, kernel="native")
    model((x, Neighbors.from_csr(ppr)))
    with pytest.raises(ValueError, match="SavedModel cannot hold"):
        model.export(tmp_path, verbose=False)


def test_jax_predicts_and_trains_as_tensorflow_does(x, ppr, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("graph.npz", x=x, indptr=ppr.indptr, indices=ppr.indices, scores=ppr.data)
    model = PPRGAT(2, 3, heads=2, v2=True, skip=True, input_dropout=0, dropout=0, attention_dropout=0)
    model.build(x.shape)
    model.save("model.keras")
    python(
        f"""
        {without("tensorflow", "torch")}
        import keras, numpy as np, scipy.sparse as sp
        from backends.tf import PPRGAT, GraphDataset, Neighbors
        graph = np.load("graph.npz")
        x, ppr = graph["x"], sp.csr_array((graph["scores"], graph["indices"], graph["indptr"]))
        data = GraphDataset(sp.csr_array(x), ppr, x[:, :3], range(9))
        model = keras.saving.load_model("model.keras")
        model.compile(keras.optimizers.SGD(0.5), "mse")
        model.fit(data, epochs=2, verbose=0)
        np.save("out", model.predict(GraphDataset(x, ppr), verbose=0))

        dropping = PPRGAT(2, 3, attention_layers=1)
        dropping.compile("adam", "mse")
        first, second = dropping.fit(data, epochs=2, verbose=0).history["loss"]
        assert np.isfinite(first) and first != second
        beyond = Neighbors.from_csr(ppr) | dict(indices=ppr.indices + 1)
        assert np.isnan(dropping.predict_on_batch((x, beyond))).all()
        """,
        KERAS_BACKEND="jax",
    )
    model.compile(keras.optimizers.SGD(0.5), "mse")
    model.fit(GraphDataset(x, ppr, x[:, :3], range(9)), epochs=2, verbose=0)
    assert_allclose(np.load("out.npy"), model((x, Neighbors.from_csr(ppr))), atol=1e-4)


def test_the_command_trains_and_never_imports_torch():
    output = python("""
        import atexit, sys
        from pprgat.cli import main
        atexit.register(lambda: print("torch" in sys.modules))
        sys.argv[1:] = "train demo --backend keras --model gat --epochs 20 --json".split()
        main()
    """)
    summary, imported = output.splitlines()
    assert json.loads(summary)["test_score"] > 0.6
    assert imported == "False"


@pytest.mark.parametrize("missing", ["keras", "tensorflow"])
def test_a_missing_framework_names_the_extra(missing):
    code = f"""
        {without(missing)}
        try:
            import backends.tf
        except ModuleNotFoundError as error:
            print(error)
    """
    assert f"needs {missing}, which comes with pprgat's `tf` extra" in python(code, KERAS_BACKEND="tensorflow")
