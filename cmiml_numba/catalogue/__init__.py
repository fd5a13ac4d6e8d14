"""What is remembered of a collection: the answers, the writes, the vocabulary and the latest model."""
