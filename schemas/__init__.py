"""The JSON Schemas of both request forms and of the graph."""
