"""Keywords in photos and their XMP sidecars."""
