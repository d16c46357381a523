"""Verdicts on graphs: the reply rules, verification, comparison and fixtures."""
