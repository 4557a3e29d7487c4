"""The inner loops, on tensors. Where one has a kernel in `kernels/`, its torch twin is here."""
