"""Mean surfaces, and the distances of shapes from them."""
