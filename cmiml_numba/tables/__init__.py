"""Tables of tags, instances and decisions, as users save them."""
