"""The worker's side of protocol/README.md.

Start at lifecycle.py, which puts a worker together from these parts:

- session.py and fast_path.py take messages in turn, and channel.py says what they need of a transport.
- messages/ reads, routes and sends messages.
- calls/ finds and runs the function of a call, and answers it.
- cancel/ stops a running call at a safe place, and tells the threads that it started.
- logs/ sends log records and warnings to a host that has asked for them.
- modes/ keeps one call's `no_grad` and the like from reaching the others.
"""

import os

PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
"""The start of the path of each of tensorspan's files, by which its frames are told from the user's."""
