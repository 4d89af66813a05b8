"""Recipes, and one driver per backend."""
