"""Learning from tags as they really are: partly known, in classes, and some of them not to be seen."""
