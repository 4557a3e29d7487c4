"""The built-in tasks. They use the public library only."""
