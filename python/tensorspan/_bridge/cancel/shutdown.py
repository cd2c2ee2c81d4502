class Shutdown(SystemExit):
    """Ends the serving of calls. It is a SystemExit, since asyncio lets only that and KeyboardInterrupt leave tasks."""
