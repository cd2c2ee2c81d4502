"""The value codec, which serves the bridge and checkpoints. It needs neither sockets nor the extension."""
