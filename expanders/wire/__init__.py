"""JSON in and out: documents, their schemas, both request forms, and graphs."""
