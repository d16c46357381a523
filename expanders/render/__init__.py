"""A graph for people: as text, and as a picture."""
