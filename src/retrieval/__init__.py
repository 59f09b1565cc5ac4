"""Ranking a gallery for each query, and scoring the rankings."""
