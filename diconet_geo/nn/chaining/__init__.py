"""What `Chain` is made of: fragments of a tour, the links between their ends, and their network."""
