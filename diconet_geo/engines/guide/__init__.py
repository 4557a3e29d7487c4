"""The guide: a GNN that reads a user's features once, and steers the graph rooms' kernels."""
