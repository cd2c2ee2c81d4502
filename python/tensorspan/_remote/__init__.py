"""A worker that hosts on other machines connect to. protocol/README.md has the wire format."""
