"""What differs between photos, documents, slides and tables: one class each, behind one interface."""
