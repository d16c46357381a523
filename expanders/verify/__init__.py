"""Checking graphs: sample inputs, tolerances, references, verdicts and fixtures."""
