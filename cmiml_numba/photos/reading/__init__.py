"""A folder of photos and their tags."""
