"""Elementwise arithmetic and its gradients."""
