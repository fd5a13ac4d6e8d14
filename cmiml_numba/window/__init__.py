"""The live window of ``cmiml review``. Its page is the review page, with the catalogue as its store."""
