"""Prepares stored exchanges for reading, the same way for the terminal, viewer and exports."""
