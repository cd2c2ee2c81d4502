"""Calls a plain Ray actor from Python. Each line of input is "check", or the seconds for which to time calls."""

import json
import os
import sys
import time
from typing import Any

import numpy
import ray
from actor_work import double


class Actor:
    def double(self, value: Any) -> Any:
        return double(value)


def main(elements: int) -> None:
    ray.init(runtime_env={"working_dir": os.path.dirname(__file__)}, logging_level="error", log_to_driver=False)
    method = ray.remote(num_cpus=1, resources={"second": 1})(Actor).remote().double
    value = numpy.ones(elements, numpy.float32) if elements else 1
    for line in sys.stdin:
        if line.strip() == "check":
            print(float(numpy.sum(ray.get(method.remote(value)))), flush=True)
            continue
        samples = []
        end = time.perf_counter()
        deadline = end + float(line)
        while end < deadline:
            start = time.perf_counter()
            ray.get(method.remote(value))
            end = time.perf_counter()
            samples.append(end - start)
        print(json.dumps(samples), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
