"""Signed distances from a mean surface."""
