"""A graph task's cost as a sum over edges and vertices: declared, or found in a plain function."""
