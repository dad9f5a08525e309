"""Fake Messages APIs, and the pytest plugin. See docs/testing.md."""
