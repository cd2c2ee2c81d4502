import time


def spin(value: int, seconds: float) -> int:
    """Uses `seconds` of this thread's processor time, however long the machine takes to give it that."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(1000))
    return value
