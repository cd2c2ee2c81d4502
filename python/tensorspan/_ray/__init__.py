"""Runs a pool's workers as Ray actors. docs/architecture.md shows how the parts fit."""
