"""Recording, in a process of its own, so that it can never hold up traffic.

`client` is the proxy's end of the pipe, `process` is the other, and `jobs` is what passes.
"""
