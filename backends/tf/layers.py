"""The attention layer."""

import warnings
from typing import Any, ClassVar

import keras
from keras import activations, constraints, initializers, ops, regularizers

from backends.tf import functional
from backends.tf.neighbors import check_form
from pprcore._helpers import checks
from pprcore.kernels.fused import AttentionInputs

_PLAIN_OPTIONS = ("units", "heads", "concat", "dropout", "negative_slope", "v2", "prior", "kernel", "seed", "edge_dim")
_WEIGHT_OPTIONS = {"initializer": initializers, "regularizer": regularizers, "constraint": constraints}
_WEIGHT_GROUPS = ("kernel", "attention", "bias")


@keras.saving.register_keras_serializable("pprgat")
class PPRGATLayer(keras.layers.Layer):
    """Graph attention whose score for target i and source j includes their PPR score Π_ij.

    Per head::

        v1     s_ij = LeakyReLU(a_dst·Wh_i + a_src·Wh_j + a_ppr Π_ij)      message Wh_j
        v2     s_ij = a·LeakyReLU(W_dst h_i + W_src h_j + w_ppr Π_ij)      message W_src h_j
        prior  s_ij += β log max(Π_ij, 1e-4)

    The output is the activation of the softmax-weighted sum of the messages plus a bias.

    Parameters
    ----------
    units, heads, concat
        Each head gives `units` channels. The heads are concatenated, or else averaged.
    dropout, seed
        The share of the attention weights dropped in training, and the seed for that.
    bias, use_bias
        Two names for one option: torch's and Keras's.
    edge_dim
        How many attributes each entry has. A linear map of them is added inside the LeakyReLU.
    kernel
        ``"native"`` is the fused CPU kernel and ``"portable"`` is ``keras.ops``. ``"auto"`` is native
        on the CPU outside XLA, for training, eager calls, ``predict`` and ``evaluate``; otherwise portable.
    kernel_initializer, kernel_regularizer, kernel_constraint
        For the matrices W. The ``attention_`` options are for a and the PPR weight, and the ``bias_``
        options for the biases. The attention regularizer also pulls β towards 1.
    """

    uses_ppr: ClassVar[bool] = True

    def __init__(
        self,
        units: int,
        heads: int = 1,
        concat: bool = True,
        dropout: float = 0.0,
        negative_slope: float = 0.2,
        bias: bool = True,
        v2: bool = False,
        prior: bool = True,
        kernel: str = "auto",
        *,
        edge_dim: int | None = None,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        attention_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        attention_regularizer: Any = None,
        bias_regularizer: Any = None,
        kernel_constraint: Any = None,
        attention_constraint: Any = None,
        bias_constraint: Any = None,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        # Under mixed precision Keras would round the scores along with x.
        super().__init__(**options | {"autocast": False})
        self.units = checks.integer("units", units, 1)
        self.heads = checks.integer("heads", heads, 1)
        self.edge_dim = None if edge_dim is None else checks.integer("edge_dim", edge_dim, 1)
        self.dropout = checks.number("dropout", dropout, 0, 1)
        self.negative_slope = checks.number("negative_slope", negative_slope, -1e3, 1e3)
        self.kernel = checks.choice("kernel", kernel, functional.KERNELS)
        self.supports_jit = functional.suits_jit(kernel)
        self.concat, self.use_bias = bool(concat), bool(bias and use_bias)
        self.v2, self.prior = bool(v2), bool(prior and self.uses_ppr)
        self.activation = activations.get(activation)
        self.kernel_initializer = initializers.get(kernel_initializer)
        self.attention_initializer = initializers.get(attention_initializer)
        self.bias_initializer = initializers.get(bias_initializer)
        self.kernel_regularizer = regularizers.get(kernel_regularizer)
        self.attention_regularizer = regularizers.get(attention_regularizer)
        self.bias_regularizer = regularizers.get(bias_regularizer)
        self.kernel_constraint = constraints.get(kernel_constraint)
        self.attention_constraint = constraints.get(attention_constraint)
        self.bias_constraint = constraints.get(bias_constraint)
        self.seed = seed
        self.seed_generator = keras.random.SeedGenerator(seed) if self.dropout else None

    @property
    def width(self) -> int:
        """How many columns the output has."""
        return self.heads * self.units if self.concat else self.units

    def build(self, x_shape: Any, neighbors_shape: Any = None) -> None:
        if len(x_shape) != 2 or x_shape[1] is None:
            raise ValueError(f"x must have shape (nodes, features) with a known feature count, not {x_shape}")
        per_head, matrix = (self.heads, self.units), (x_shape[1], self.heads * self.units)

        def draw(group: str, shape: tuple[int, ...], dtype: Any) -> Any:
            # An initializer repeats its values at every call; a copy of an unseeded one does not.
            chosen = getattr(self, f"{group}_initializer")
            return (chosen.clone() if isinstance(chosen, initializers.Initializer) else chosen)(shape, dtype=dtype)

        def weight(present: bool, name: str, group: str, shape: tuple[int, ...], **changes: Any) -> Any:
            options = {kind: getattr(self, f"{group}_{kind}") for kind in _WEIGHT_OPTIONS}
            options["initializer"] = lambda shape, dtype: draw(group, shape, dtype)
            return self.add_weight(shape=shape, name=name, autocast=False, **options | changes) if present else None

        def stacked(shape: tuple[int, ...], dtype: Any) -> Any:
            return ops.stack([draw("attention", per_head, dtype) for _ in range(shape[0])])

        def scalars(shape: tuple[int, ...], dtype: Any) -> Any:
            return draw("attention", per_head, dtype)[:, 0]

        self.source_kernel = weight(True, "source_kernel", "kernel", matrix)
        self.source_bias = weight(self.v2 and self.use_bias, "source_bias", "bias", matrix[1:])
        self.target_kernel = weight(self.v2, "target_kernel", "kernel", matrix)
        self.target_bias = weight(self.v2 and self.use_bias, "target_bias", "bias", matrix[1:])
        # For v1: a_dst, then a_src.
        self.att = weight(True, "att", "attention", (1 if self.v2 else 2, *per_head), initializer=stacked)
        if self.v2:
            self.ppr_weight = weight(self.uses_ppr, "ppr_weight", "attention", per_head)
        else:
            self.ppr_weight = weight(self.uses_ppr, "ppr_weight", "attention", per_head[:1], initializer=scalars)
        self.beta_offset = weight(
            self.prior, "beta_offset", "attention", per_head[:1], initializer="zeros", constraint=None
        )
        self.bias = weight(self.use_bias, "bias", "bias", (self.width,))
        edge_matrix = self.edge_dim or 0, matrix[1] if self.v2 else self.heads
        self.edge_kernel = weight(bool(self.edge_dim), "edge_kernel", "kernel", edge_matrix)

    def __call__(self, x: Any, neighbors: Any = None, return_attention: bool = False, **options: Any) -> Any:
        # Keras would answer a SciPy matrix or a flag with a message about positional arguments.
        check_form(neighbors)
        if return_attention:
            options["return_attention"] = True
        return super().__call__(functional.from_scipy(x), neighbors, **options)

    def call(
        self,
        x: Any,
        neighbors: Any,
        return_attention: bool = False,
        training: bool | None = None,
        edge_attr: Any = None,
    ) -> Any:
        """One output row per row of `neighbors`; `x` is (nodes, features), dense or sparse.

        With `return_attention`, also the (entries, heads) weights before dropout, in the order of
        ``neighbors["indices"]``. `edge_attr` is (entries, edge_dim), in that order too.
        """
        self._check_shapes(x, neighbors, edge_attr)
        if ops.dtype(neighbors["scores"]) in ("float16", "bfloat16"):
            warnings.warn(
                "The PPR scores arrived in half precision. Give autocast=False to the model or layer around this one.",
                stacklevel=1,
            )
        dtype, per_head = functional.at_least_float32(self.compute_dtype), (self.heads, self.units)

        def projected(kernel: Any, bias: Any, rows: Any = None) -> Any:
            out = ops.cast(functional.project(x, kernel, self.compute_dtype, self.kernel, training, rows), dtype)
            return ops.reshape(out if bias is None else out + ops.cast(bias, dtype), (-1, *per_head))

        zeros = ops.zeros(per_head if self.v2 else per_head[:1], dtype)
        inputs = AttentionInputs(
            projected(self.source_kernel, self.source_bias),
            projected(self.target_kernel, self.target_bias, ops.shape(neighbors["indptr"])[0] - 1) if self.v2 else None,
            ops.cast(self.att, dtype),
            zeros if self.ppr_weight is None else ops.cast(self.ppr_weight, dtype),
            ops.cast(self.beta_offset, dtype) + 1 if self.prior else ops.zeros(per_head[:1], dtype),
        )
        if edge_attr is not None:
            terms = functional.project(edge_attr, self.edge_kernel, dtype, self.kernel, training)
            inputs = inputs._replace(edge_terms=ops.reshape(terms, (-1, *per_head)) if self.v2 else terms)
        fused = functional.takes_native(self.kernel, training, inputs.source, neighbors["scores"])
        fused = fused and not (self.v2 and self.edge_dim)  # the kernel takes only v1's edge terms
        dropout = self.dropout if training else 0.0
        out, attention = functional.attend(
            neighbors, inputs, self.negative_slope, dropout, self.seed_generator, return_attention, fused
        )
        out = ops.reshape(out, (-1, self.width)) if self.concat or self.heads == 1 else ops.mean(out, 1)
        if self.bias is not None:
            out = out + ops.cast(self.bias, dtype)
        out = ops.cast(self.activation(out), self.compute_dtype)
        return (out, attention) if return_attention else out

    def _check_shapes(self, x: Any, neighbors: Any, edge_attr: Any) -> None:
        """What is known before the layer runs. The kernels check the rest."""
        features = self.source_kernel.shape[0]
        if len(x.shape) != 2 or x.shape[1] not in (features, None):
            raise ValueError(f"x must have shape (nodes, {features}), not {tuple(x.shape)}")
        offsets, indices, scores = (neighbors[key].shape[0] for key in ("indptr", "indices", "scores"))
        if offsets == 0 or (indices != scores and None not in (indices, scores)):
            raise ValueError("neighbors is corrupt: indptr, indices and scores disagree in length")
        if None not in (offsets, x.shape[0]) and offsets - 1 > x.shape[0]:
            raise ValueError(f"neighbors has {offsets - 1} targets, but x has only {x.shape[0]} rows")
        if (edge_attr is None) != (self.edge_dim is None):
            raise ValueError(f"edge_attr is {'missing' if self.edge_dim else 'given'}, but edge_dim is {self.edge_dim}")
        if edge_attr is not None:
            shape = tuple(edge_attr.shape)
            if shape[1:] != (self.edge_dim,) or (shape[0] != indices and None not in (shape[0], indices)):
                raise ValueError(f"edge_attr must have a row for each PPR entry, {indices, self.edge_dim}, not {shape}")

    def compute_output_shape(self, x_shape: Any, neighbors_shape: Any = None) -> tuple[int | None, int]:
        offsets = neighbors_shape["indptr"][0] if neighbors_shape else None
        return None if offsets is None else offsets - 1, self.width

    def compute_output_spec(
        self,
        x: Any,
        neighbors: Any,
        return_attention: bool = False,
        training: bool | None = None,
        edge_attr: Any = None,
    ) -> Any:
        self._check_shapes(x, neighbors, edge_attr)
        shape = self.compute_output_shape(x.shape, {"indptr": neighbors["indptr"].shape})
        out, dtype = keras.KerasTensor(shape, self.compute_dtype), functional.at_least_float32(self.compute_dtype)
        attention = keras.KerasTensor((neighbors["indices"].shape[0], self.heads), dtype)
        return (out, attention) if return_attention else out

    def get_config(self) -> dict[str, Any]:
        config = super().get_config() | {name: getattr(self, name) for name in _PLAIN_OPTIONS}
        for kind, module in _WEIGHT_OPTIONS.items():
            config |= {f"{g}_{kind}": module.serialize(getattr(self, f"{g}_{kind}")) for g in _WEIGHT_GROUPS}
        return config | {"bias": self.use_bias, "activation": activations.serialize(self.activation)}

    def named_weights(self) -> dict[str, Any]:
        """Each weight, or None, under its name in ``backends.common.weights``."""
        return {
            "lin_src.weight": self.source_kernel,
            "lin_src.bias": self.source_bias,
            "lin_dst.weight": self.target_kernel,
            "lin_dst.bias": self.target_bias,
            "lin_edge.weight": self.edge_kernel,
        } | {name: getattr(self, name) for name in ("att", "ppr_weight", "beta_offset", "bias")}


@keras.saving.register_keras_serializable("pprgat")
class GATLayer(PPRGATLayer):
    """Plain GAT on the same kernels, as a baseline: it ignores the scores."""

    uses_ppr = False
