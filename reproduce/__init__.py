"""The published tables and our own, trained and measured by one command."""
