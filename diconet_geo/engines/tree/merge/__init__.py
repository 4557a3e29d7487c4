"""The merges that turn a hierarchy into answers."""
