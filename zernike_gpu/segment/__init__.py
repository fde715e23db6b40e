"""Hippocampi from a raw T1, by the published networks of hippodeep."""
