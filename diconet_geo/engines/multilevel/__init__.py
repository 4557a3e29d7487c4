"""Multilevel labelling, for a cost that is a sum over edges and vertices."""
