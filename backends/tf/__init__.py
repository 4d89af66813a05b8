"""PPR attention for Keras 3. Importing this package registers its classes for ``keras.saving.load_model``."""

from pprcore._helpers.extras import require

require("keras", extra="tf")
try:
    import keras  # noqa: F401
except ModuleNotFoundError:  # Keras is here, but the framework that it is set to use is not
    require("tensorflow", extra="tf")
    raise

from backends.tf.data import GraphDataset
from backends.tf.layers import PPRGATLayer
from backends.tf.models import PPRGAT
from backends.tf.neighbors import Neighbors
from backends.tf.reporting import LossOverTargets

__all__ = ["PPRGAT", "GraphDataset", "LossOverTargets", "Neighbors", "PPRGATLayer"]
