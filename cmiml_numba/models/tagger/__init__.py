"""The model that mixes an aligner's scores with views of the whole bag."""
