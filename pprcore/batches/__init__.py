"""Mini-batches, and outputs for all nodes layer by layer, at a cost that ignores the rest of the graph."""

from pprcore.batches.fields import Batch, receptive_field
from pprcore.batches.loading import NamedInputs, NodeBatches, as_floats

__all__ = ["Batch", "NamedInputs", "NodeBatches", "as_floats", "receptive_field"]
