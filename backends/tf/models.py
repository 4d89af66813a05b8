"""Node classifiers built from the attention layer."""

from collections.abc import Mapping
from typing import Any, ClassVar

import keras
from keras import ops

from backends.tf import _compat, functional
from backends.tf.layers import GATLayer, PPRGATLayer
from backends.tf.neighbors import DTYPES, check_form
from backends.tf.reporting import LossOverTargets
from pprcore._helpers import checks


class Stage(keras.layers.Layer):
    """Dropout, an attention layer or else a dense one, normalisation, then the activation.

    The node's own input joins before the normalisation through `skip`, or at the end as a `residual`.
    """

    def __init__(
        self,
        width: int,
        attention: PPRGATLayer | None,
        dropout: float,
        skip: bool,
        norm: bool,
        activation: str | None,
        residual: bool,
        kernel: str,
        regularizer: Any,
        **options: Any,
    ) -> None:
        super().__init__(autocast=False, **options)
        self.width, self.attention, self.dropout, self.kernel = width, attention, dropout, kernel
        self.skip, self.residual, self.regularizer = skip, residual, regularizer
        self.norm = None
        if norm:
            penalties = {"beta_regularizer": regularizer, "gamma_regularizer": regularizer}
            self.norm = keras.layers.LayerNormalization(epsilon=1e-5, dtype=self.dtype_policy, **penalties)
        self.activation = keras.activations.get(activation)
        self.seed_generator = keras.random.SeedGenerator() if dropout else None

    def build(self, x_shape: Any) -> None:
        def weight(name: str, shape: tuple[int, ...], initializer: str) -> Any:
            return self.add_weight(shape=shape, initializer=initializer, regularizer=self.regularizer, name=name)

        dense = self.attention is None
        self.matrix = weight("kernel", (x_shape[1], self.width), "glorot_uniform") if dense or self.skip else None
        self.bias = weight("bias", (self.width,), "zeros") if dense else None
        if self.attention is not None:
            self.attention.build(x_shape)
        if self.norm is not None:
            self.norm.build((None, self.width))

    def call(self, x: Any, neighbors: Any = None, training: bool | None = None) -> Any:
        dropped = functional.drop(x, self.dropout, self.seed_generator) if training and self.dropout else x
        rows = None
        if self.attention is None:
            out = ops.cast(self.bias, self.compute_dtype)
        else:
            out = self.attention(dropped, neighbors, training=training)
            rows = ops.shape(out)[0]
        if self.matrix is not None:
            out = out + functional.project(dropped, self.matrix, self.compute_dtype, self.kernel, training, rows)
        out = self.activation(out if self.norm is None else self.norm(out))
        return out + functional.first_rows(x, rows) if self.residual else out

    def named_weights(self) -> dict[str, Any]:
        if self.attention is None:
            named = {"layer.weight": self.matrix, "layer.bias": self.bias}
        else:
            named = {f"layer.{name}": weight for name, weight in self.attention.named_weights().items()}
            named["skip.weight"] = self.matrix
        if self.norm is not None:
            named |= {"finish.0.weight": self.norm.gamma, "finish.0.bias": self.norm.beta}
        return named


@keras.saving.register_keras_serializable("pprgat")
class PPRGAT(LossOverTargets, _compat.SavedForAnyGraph, keras.Model):
    """A node classifier that gives logits: dense layers, attention layers, then dense layers again.

    It takes ``(x, neighbors)``, or ``(x, neighbors, nodes)`` for the rows of some nodes only.
    `neighbors` is one dict, or a list with one for each attention layer. `GraphDataset` feeds all these.

    Parameters
    ----------
    hidden_units, heads
        Hidden layers are ``heads * hidden_units`` wide.
    classes
        How many logits each node gets.
    dense_layers, attention_layers, output_layers
        How many layers of each kind, in this order. Output layers are dense.
    out_heads
        The heads that are averaged when the last layer is an attention layer.
    input_dropout, dropout, attention_dropout
        On the features, on hidden layers and on the attention weights.
    skip
        Add a linear map of each node's own input to each attention layer's output.
    residual
        Add each hidden-to-hidden layer's input to its activation.
    norm
        Layer normalisation before each activation.
    activation
        ``"elu"`` or ``"relu"``.
    weight_decay
        An L2 penalty that adds ``weight_decay * w`` to every weight's gradient, as torch's Adam does.
    v2, prior, kernel
        See `PPRGATLayer`.
    """

    layer_class: ClassVar[type[PPRGATLayer]] = PPRGATLayer

    def __init__(
        self,
        hidden_units: int,
        classes: int,
        *,
        dense_layers: int = 0,
        attention_layers: int = 2,
        output_layers: int = 0,
        heads: int = 8,
        out_heads: int = 1,
        input_dropout: float = 0.6,
        dropout: float = 0.6,
        attention_dropout: float = 0.6,
        skip: bool = False,
        residual: bool = False,
        norm: bool = False,
        activation: str = "elu",
        weight_decay: float = 0.0,
        v2: bool = False,
        prior: bool = True,
        kernel: str = "auto",
        **options: Any,
    ) -> None:
        arguments = {name: value for name, value in locals().items() if name not in ("self", "options", "__class__")}
        super().__init__(**options | {"autocast": False})  # the scores stay float32 under mixed precision
        self._arguments = arguments
        checks.choice("activation", activation, ("elu", "relu"))
        self.supports_jit = functional.suits_jit(checks.choice("kernel", kernel, functional.KERNELS))
        self.hops = checks.integer("attention_layers", attention_layers, 0)
        count = checks.integer("dense_layers", dense_layers, 0) + self.hops
        count += checks.integer("output_layers", output_layers, 0)
        if not count:
            raise ValueError("dense_layers, attention_layers and output_layers are all 0")
        hidden = checks.integer("hidden_units", hidden_units, 1) * checks.integer("heads", heads, 1)
        rates = checks.number("input_dropout", input_dropout, 0, 1), checks.number("dropout", dropout, 0, 1)
        penalty = (
            keras.regularizers.L2(weight_decay / 2) if checks.number("weight_decay", weight_decay, 0, 1e6) else None
        )
        shared: dict[str, Any] = {"kernel": kernel, "dtype": self.dtype_policy}
        layer_options: dict[str, Any] = shared | {
            f"{group}_regularizer": penalty for group in ("kernel", "attention", "bias")
        }

        self.stages = []
        for index in range(count):
            first, last, attention = index == 0, index == count - 1, None
            if dense_layers <= index < dense_layers + self.hops:
                shape = (classes, out_heads) if last else (hidden_units, heads)
                attention = self.layer_class(*shape, not last, attention_dropout, v2=v2, prior=prior, **layer_options)
            stage = Stage(
                checks.integer("classes", classes, 1) if last else hidden,
                attention,
                dropout=rates[0 if first else 1],
                skip=skip,
                norm=norm and not last,
                activation=None if last else activation,
                residual=residual and not (first or last),
                regularizer=penalty,
                name=f"stage_{index}",
                **shared,
            )
            self.stages.append(stage)

    def build(self, input_shape: Any) -> None:
        """Takes the inputs' shapes, or only that of x: ``(None, features)``."""
        x_shape = input_shape[0] if isinstance(input_shape[0], list | tuple) else input_shape
        if len(x_shape) != 2 or x_shape[1] is None:
            raise ValueError(f"x must have shape (nodes, features) with a known feature count, not {x_shape}")
        self.features = width = x_shape[1]
        for stage in self.stages:
            stage.build((None, width))
            width = stage.width

    def __call__(self, inputs: Any, *arguments: Any, **options: Any) -> Any:
        if not isinstance(inputs, list | tuple) or len(inputs) not in (2, 3):
            raise TypeError("the model takes one argument: (x, neighbors) or (x, neighbors, nodes)")
        x, neighbors, *nodes = inputs
        for block in self._blocks(neighbors):
            check_form(block)
        return super().__call__(
            (functional.from_scipy(x), neighbors, *map(ops.convert_to_tensor, nodes)), *arguments, **options
        )

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        x, neighbors, *nodes = inputs
        if x.shape[1] not in (self.features, None):
            raise ValueError(f"x must have shape (nodes, {self.features}), not {tuple(x.shape)}")
        blocks = iter(self._blocks(neighbors))
        for stage in self.stages:
            x = stage(x, None if stage.attention is None else next(blocks), training=training)
        # Losses are computed from these, so they leave half precision here.
        x = ops.cast(x, functional.at_least_float32(self.compute_dtype))
        return functional.rows_at(x, nodes[0]) if nodes else x

    def _blocks(self, neighbors: Any) -> list[Any]:
        blocks = list(neighbors) if isinstance(neighbors, list | tuple) else [neighbors] * self.hops
        if len(blocks) != self.hops:
            raise ValueError(f"neighbors has {len(blocks)} matrices, but the model takes {self.hops}")
        return blocks

    def export(self, filepath: Any, format: str = "tf_saved_model", *arguments: Any, **options: Any) -> Any:
        """As ``keras.Model.export``. The default signature is ``(x, neighbors)`` with dense x, on any graph."""
        if self.built and len(arguments) < 2 and options.get("input_signature") is None:
            options["input_signature"] = self.serving_signature(keras.InputSpec)
        return super().export(filepath, format, *arguments, **options)

    def serving_signature(self, spec: type) -> list[Any]:
        """Dense features and one matrix, of any size, described with this class of specs."""
        x = spec(shape=(None, self.features), dtype=self.variable_dtype, name="x")
        return [(x, {key: spec(shape=(None,), dtype=dtype, name=key) for key, dtype in DTYPES.items()})]

    def get_config(self) -> dict[str, Any]:
        common = {"name": self.name, "trainable": self.trainable}
        return {**self._arguments, **common, "dtype": keras.dtype_policies.serialize(self.dtype_policy)}

    def get_build_config(self) -> dict[str, Any] | None:
        return {"features": self.features} if self.built else None

    def build_from_config(self, config: Mapping[str, Any]) -> None:
        self.build((None, config["features"]))

    def named_weights(self) -> dict[str, Any]:
        """Each weight, or None, under its name in ``backends.common.weights``."""
        return {
            f"stages.{index}.{name}": weight
            for index, stage in enumerate(self.stages)
            for name, weight in stage.named_weights().items()
        }


@keras.saving.register_keras_serializable("pprgat")
class GAT(PPRGAT):
    """`PPRGAT`'s architecture with plain GAT layers, as a baseline."""

    layer_class = GATLayer
