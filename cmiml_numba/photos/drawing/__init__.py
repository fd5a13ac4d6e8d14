"""Pictures and files that show where a photo's tags lie."""
