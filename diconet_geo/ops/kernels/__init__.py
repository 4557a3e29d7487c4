"""Numba kernels, on arrays. They are imported when first needed, as Numba is slow to load."""
