"""Lets Node connect to this process, which it did not start."""

from .executor import Executor
from .server import Server, serve

__all__ = ["Executor", "Server", "serve"]
