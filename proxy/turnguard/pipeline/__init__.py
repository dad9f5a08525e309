"""What is done with an exchange, with no I/O. The proxy, `Guard`, the pytest plugin, the mock and
`check` all feed it, so they find the same faults and make the same record.
"""
