"""Finds and runs the function of a call, and answers the call."""
