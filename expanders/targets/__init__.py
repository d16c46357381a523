"""What a back end takes."""
