"""The tree engine: a split cuts cells from the top, and a merge joins their answers."""
