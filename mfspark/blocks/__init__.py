"""Ratings cut into blocks, and the messages that blocks exchange. NumPy and Arrow only."""
