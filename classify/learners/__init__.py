"""The models that a study can fit."""
