"""Turns for linking and the archive for reading, in SQLite or PostgreSQL. See docs/storage.md."""
