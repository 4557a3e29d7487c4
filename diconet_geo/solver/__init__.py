"""The engine, and the path from checked instances to `Solution`s and their figures."""
