import numpy as np
from numpy.typing import NDArray

def interpolate(
    values: NDArray[np.floating],
    columns: NDArray[np.int64],
    starts: NDArray[np.int64],
    knots: NDArray[np.float64],
    levels: NDArray[np.float64],
    slopes: NDArray[np.float64],
    fill: NDArray[np.float64],
    out: NDArray[np.floating],
) -> bool: ...
