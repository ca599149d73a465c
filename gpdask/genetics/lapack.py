"""Single-precision LAPACK and BLAS, in place and with the GIL released, which SciPy's wrappers hold.

A C-ordered symmetric matrix is its own Fortran-ordered transpose, so "U" below is NumPy's lower triangle.
"""

import ctypes

import numpy as np
from numba.extending import get_cython_function_address


def _call(library: str, name: str, *arguments: bytes | int | float | np.ndarray) -> None:
    def pointer(value: bytes | int | float | np.ndarray) -> object:
        if isinstance(value, np.ndarray):
            return ctypes.c_void_p(value.ctypes.data)
        if isinstance(value, bytes):
            return ctypes.c_char_p(value)
        return ctypes.byref(ctypes.c_int(value) if isinstance(value, int) else ctypes.c_float(value))

    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arguments))(address)(*map(pointer, arguments))


def _lapack(name: str, *arguments: bytes | int | float | np.ndarray) -> None:
    status = np.zeros(1, np.intc)
    _call("lapack", name, *arguments, status)
    if status[0]:
        raise np.linalg.LinAlgError(f"LAPACK's {name} failed with status {status[0]}")


def invert_cholesky(matrix: np.ndarray) -> None:
    """Replace a positive definite LL' by the lower triangular L⁻¹."""
    n = len(matrix)
    _lapack("spotrf", b"U", n, matrix, n)
    _lapack("strtri", b"U", b"N", n, matrix, n)
    for row in range(n):
        matrix[row, row + 1 :] = 0


def eigen(matrix: np.ndarray) -> np.ndarray:
    """Replace a symmetric matrix by its eigenvectors, as rows, and return the eigenvalues."""
    n = len(matrix)
    values = np.empty(n, np.float32)
    work, counts = np.empty(1 + 128 * n + 2 * n * n, np.float32), np.empty(3 + 5 * n, np.intc)
    _lapack("ssyevd", b"V", b"L", n, matrix, n, values, work, work.size, counts, counts.size)
    return values


def add_product(matrix: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """``matrix += left.T @ right`` with no temporary; the rows of the factors may have gaps between."""
    (rows, columns), step = matrix.shape, matrix.itemsize
    sides = (right, max(right.strides[0] // step, columns), left, max(left.strides[0] // step, rows))
    _call("blas", "sgemm", b"N", b"T", columns, rows, len(left), 1.0, *sides, 1.0, matrix, columns)


def add_square(matrix: np.ndarray, factor: np.ndarray) -> None:
    """``matrix += factor.T @ factor``, in the lower triangle alone."""
    n = len(matrix)
    gap = max(factor.strides[0] // factor.itemsize, n)
    _call("blas", "ssyrk", b"U", b"N", n, len(factor), 1.0, factor, gap, 1.0, matrix, n)
