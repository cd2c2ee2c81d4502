"""A worker inside Pyodide, which has no threads, sockets or extension. Its other half is src/pyodide/thread.js."""
