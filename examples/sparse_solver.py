"""Hand a nested dissection order to SciPy's sparse LU, and compare it with SciPy's own orders."""

import time

import matplotlib.pyplot as plt
import numpy as np
from scipy.sparse import csc_array, eye_array
from scipy.sparse.linalg import LaplacianNd, splu

from diconet_geo import DiCoNet

SIDE = 24  # of a cube, for the heat equation
matrix = csc_array(eye_array(SIDE**3) - LaplacianNd((SIDE,) * 3).tosparse())
model = DiCoNet.from_pretrained("dissection")
model.solve(matrix[:500, :500])  # the first call loads the kernels

began = time.perf_counter()
order = model.solve(matrix).indices
print(f"ordering took {time.perf_counter() - began:.2f} s")
ordered, seconds = matrix[order][:, order], {}
# The matrix is positive definite, so SuperLU may keep to the diagonal, and so to the order.
symmetric = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
for name, given, its_order in [
    ("default", matrix, "COLAMD"),
    ("least degree", matrix, "MMD_AT_PLUS_A"),
    ("DiCoNet", ordered, "NATURAL"),
]:
    began = time.perf_counter()
    factors = splu(given, its_order, **symmetric)
    seconds[name] = time.perf_counter() - began
    print(f"{name:16} {factors.L.nnz:10,} entries in L, {seconds[name]:.2f} s")
print(f"each factorization saves {seconds['default'] - seconds['DiCoNet']:.2f} s on the default")

heat, solution = np.ones(SIDE**3), np.empty(SIDE**3)
solution[order] = factors.solve(heat[order])
print(f"the residual is {np.abs(matrix @ solution - heat).max():.1e}")
plt.spy(ordered, markersize=0.1)
plt.savefig("sparse_solver.png")
