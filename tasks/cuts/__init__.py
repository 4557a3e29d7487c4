"""What `partition` and `max_cut` share."""
