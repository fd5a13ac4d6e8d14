"""The sections of an evaluation's or an experiment's report."""
