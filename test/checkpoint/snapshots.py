import os

kept = []


def total(value):
    return float(value.sum())


def keep(value):
    kept.append(value)


def kept_totals():
    return [total(value) for value in kept]


def private_bytes():
    with open("/proc/self/smaps_rollup") as file:
        return next(int(line.split()[1]) * 1024 for line in file if line.startswith("Anonymous:"))


def keep_in_child(value, question, answer):
    """The child outlives the worker. It writes the total to `answer` once the named pipe `question` has been opened."""
    ready, detached = os.pipe()
    if os.fork() == 0:
        os.setsid()
        os.closerange(0, 3)
        os.write(detached, b"x")
        open(question).close()
        with open(answer, "w") as file:
            file.write(str(total(value)))
        os._exit(0)
    os.read(ready, 1)
