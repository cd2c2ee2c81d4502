"""Stops a running call, at a place where an exception leaves nothing half done."""
