"""Complex arithmetic."""
