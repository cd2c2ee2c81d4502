"""Sends log records and warnings to a host that has asked for them. No other worker imports this."""
