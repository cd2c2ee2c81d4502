"""The worker's side of protocol/README.md."""
