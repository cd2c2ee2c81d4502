"""Reads, routes and sends the messages of one session."""
