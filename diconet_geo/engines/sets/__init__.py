"""Colouring and independent sets: networks pick vertices, and choose the moves of a search."""
