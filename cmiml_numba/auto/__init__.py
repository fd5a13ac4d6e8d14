"""The front door: the model that picks its own parts, and the jobs behind the commands."""
