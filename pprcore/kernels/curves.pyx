"""A piecewise linear function for each column of a matrix. NumPy would search one column at a time."""

from cython cimport floating
from libc.math cimport isfinite
from libc.stdint cimport int64_t

ctypedef fused result_t:
    float
    double


def interpolate(
    const floating[:, ::1] values, const int64_t[::1] columns, const int64_t[::1] starts, const double[::1] knots,
    const double[::1] levels, const double[::1] slopes, const double[::1] fill, result_t[:, ::1] out,
):
    """Write the level of ``values[:, j]`` on curve ``columns[j]`` to `out`, and say whether all are finite.

    Curve c has the rising knots ``starts[c]:starts[c + 1]``. With one knot it is a straight line; with more, it is
    flat beyond them. NaN gives ``fill[c]``.
    """
    cdef Py_ssize_t row, j, curve, at, count, half
    cdef double x
    cdef bint finite = True
    if not (
        values.shape[0] == out.shape[0] and values.shape[1] == out.shape[1] == columns.shape[0]
        and knots.shape[0] == levels.shape[0] == slopes.shape[0] and starts.shape[0] == fill.shape[0] + 1
    ):
        raise ValueError("the arrays disagree in length")
    for j in range(columns.shape[0]):
        curve = columns[j]
        if not (0 <= curve < fill.shape[0] and 0 <= starts[curve] < starts[curve + 1] <= knots.shape[0]):
            raise ValueError(f"there is no curve {curve}")
    with nogil:
        for row in range(values.shape[0]):
            for j in range(values.shape[1]):
                x, curve = values[row, j], columns[j]
                if x != x:
                    out[row, j] = fill[curve]
                    continue
                at = starts[curve]
                count = starts[curve + 1] - at
                if count > 1:
                    x = min(max(x, knots[at]), knots[at + count - 1])
                while count > 1:  # without a branch on the values
                    half = count >> 1
                    at = at + half if knots[at + half] <= x else at
                    count -= half
                out[row, j] = levels[at] + slopes[at] * (x - knots[at])
                finite &= isfinite(out[row, j]) != 0
    return finite
