"""Jobs for the tests of SIGTERM."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time


def wait_for(path):
    print("waiting")
    while not os.path.exists(path):
        time.sleep(0.01)
    return "finished"


def wait_in_child(path):
    with multiprocessing.get_context("fork").Pool(1) as processes:
        return processes.apply(wait_for, [path])


def handle():
    return signal.signal(signal.SIGTERM, lambda *_: print("handled")) is signal.SIG_DFL


def handle_for_a_while():
    signal.signal(signal.SIGTERM, signal.signal(signal.SIGTERM, print))


def terminate_children():
    forked = multiprocessing.get_context("fork").Process(target=time.sleep, args=[600])
    forked.start()
    forked.terminate()
    forked.join()
    program = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    program.terminate()
    return [forked.exitcode, program.wait()]
