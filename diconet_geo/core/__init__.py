"""What all methods share: the interfaces of a split and a merge, a run, and the networks."""
