"""Attention, its masks and its position embedding."""
