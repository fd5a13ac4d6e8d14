"""Our estimators, one folder a method, and what they have in common."""
