"""Tours: fragments are joined from the bottom, and passes join them again."""
