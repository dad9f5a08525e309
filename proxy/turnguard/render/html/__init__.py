"""Renders HTML for the viewer and for the single-file export."""
