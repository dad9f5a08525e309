"""A transparent proxy that explains broken tool turns."""
