"""Photos, from the file to its tags: ``medium.py`` leads to reading, encoding, the tagger and the outputs."""
