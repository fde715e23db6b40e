"""The families of features that `extract` measures."""
