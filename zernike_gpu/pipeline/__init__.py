"""From a study's files to one table of features."""
