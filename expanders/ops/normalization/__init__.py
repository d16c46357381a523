"""Normalisation layers and their gradients."""
