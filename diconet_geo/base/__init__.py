"""Plumbing that knows nothing of networks: files, configs, seeds and signals."""
