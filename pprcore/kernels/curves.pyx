"""A piecewise linear function for each column of a matrix. NumPy would search one column at a time."""

from cython cimport floating
from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int64_t

ctypedef fused result_t:
    float
    double

cdef struct Curves:
    const int64_t* starts
    const double* knots
    const double* levels
    const double* slopes
    const double* fill

cdef enum:
    LANES = 8  # rows that are searched in step, since each search waits on its own loads


def interpolate(
    const floating[:, ::1] values, const int64_t[::1] columns, const int64_t[::1] starts, const double[::1] knots,
    const double[::1] levels, const double[::1] slopes, const double[::1] fill, result_t[:, ::1] out,
):
    """Write the level of ``values[:, j]`` on curve ``columns[j]`` to `out`, and say whether all are finite.

    Curve c has the rising knots ``starts[c]:starts[c + 1]``. With one knot it is a straight line; with more, it is
    flat beyond them. NaN gives ``fill[c]``.
    """
    cdef Py_ssize_t row = 0, j, curve, width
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
    width = columns.shape[0]
    if not width:
        return True
    cdef Curves curves = Curves(&starts[0], &knots[0], &levels[0], &slopes[0], &fill[0])
    with nogil:
        while row + LANES <= values.shape[0]:
            for j in range(width):
                finite &= _search(&values[row, j], &out[row, j], width, LANES, &curves, columns[j])
            row += LANES
        for row in range(row, values.shape[0]):
            for j in range(width):
                finite &= _search(&values[row, j], &out[row, j], width, 1, &curves, columns[j])
    return finite


cdef inline bint _search(
    const floating* values, result_t* out, Py_ssize_t stride, int lanes, const Curves* curves, Py_ssize_t curve
) noexcept nogil:
    cdef double x[LANES]
    cdef Py_ssize_t at[LANES]
    cdef Py_ssize_t lane, half, first = curves.starts[curve], count = curves.starts[curve + 1] - first
    cdef const double* knots = curves.knots
    cdef double low = knots[first] if count > 1 else -INFINITY
    cdef double high = knots[first + count - 1] if count > 1 else INFINITY
    cdef double level
    cdef bint finite = True
    for lane in range(lanes):
        x[lane], at[lane] = values[lane * stride], first
    while count > 1:
        half = count >> 1
        for lane in range(lanes):
            at[lane] = at[lane] + half if x[lane] >= knots[at[lane] + half] else at[lane]
        count -= half
    for lane in range(lanes):
        level = curves.levels[at[lane]] + curves.slopes[at[lane]] * (min(max(x[lane], low), high) - knots[at[lane]])
        out[lane * stride] = level if x[lane] == x[lane] else curves.fill[curve]
        finite &= isfinite(out[lane * stride]) != 0
    return finite
