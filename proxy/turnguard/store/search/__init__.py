"""Full-text search of records and contents."""
