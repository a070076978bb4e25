"""Engines call a function on each block with the messages addressed to it. They know no maths."""
