"""Reads saved conversations, checks them as the proxy would, and writes their repairs.

`documents` parses the bytes, `formats` finds each `RecordedRequest` in them, and `replay` checks
the requests. A `RequestSource` maps findings to the file's lines, and repairs to its text.
"""
