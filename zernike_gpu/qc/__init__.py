"""Finding faulty segmentations in a table of features."""
