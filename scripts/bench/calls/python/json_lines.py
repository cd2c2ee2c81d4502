"""Answers each line of standard input with a line of standard output. ../json-lines.ts is the other end."""

import json
import sys
from typing import Any

import plain_values

encode = json.JSONEncoder(separators=(",", ":")).encode


def send(message: object) -> None:
    sys.stdout.write(encode(message) + "\n")
    sys.stdout.flush()


def call_back(*args: object) -> Any:
    send({"callback": args})
    return json.loads(sys.stdin.readline())


for line in sys.stdin:
    request = json.loads(line)
    args = [call_back, *request["args"]] if "callback" in request else request["args"]
    result = getattr(plain_values, request["name"])(*args, **request.get("kwargs", {}))
    send({"id": request["id"], "result": result})
