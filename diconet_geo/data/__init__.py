"""Inputs, the packed batch, and the ragged structures that the networks read."""
