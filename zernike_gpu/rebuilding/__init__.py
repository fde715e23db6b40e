"""Rebuilding a shape from its moments."""
