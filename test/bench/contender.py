import sys
from functools import partial
from time import sleep

from timed_script import answer_harness, time_each


def check():
    if sys.argv[1] == "wrong":
        sys.exit(1)


answer_harness(check, partial(time_each, {"sleep": partial(sleep, 0.001)}), lambda: {"answer": 42})
