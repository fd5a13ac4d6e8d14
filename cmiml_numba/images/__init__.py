"""From photos to bags of regions."""
