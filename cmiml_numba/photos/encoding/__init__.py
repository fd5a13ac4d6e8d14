"""From a photo to features: bags of regions, or the networks' index."""
