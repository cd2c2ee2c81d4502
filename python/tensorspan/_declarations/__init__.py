"""Writes TypeScript declarations from a module's source, which it never runs. It needs only the standard library."""
