"""Predictions, recommendations and neighbours from factor tables."""
