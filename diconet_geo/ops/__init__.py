"""What the rooms share: segments, edges, noise, and how kernels are compiled and run."""
