"""Reads an object through fsspec: `with_s3fs.py SETTINGS`. Prints digests of what each way gave."""

import hashlib
import json
import sys

import fsspec
import s3fs

import tensorspan

settings = json.loads(sys.argv[1])
account = settings["account"]
store = s3fs.S3FileSystem(
    key=account["accessKeyId"],
    secret=account["secretAccessKey"],
    endpoint_url=settings["endpoint"],
    client_kwargs={"region_name": account["region"]},
)


def digests(model):
    return {name: hashlib.sha256(model[name]).hexdigest() for name in model}


found = {}
with store.open(settings["key"]) as file, tensorspan.open(file) as checkpoint:
    found["opened"] = digests(checkpoint)
with store.open(settings["key"]) as file:
    found["loaded"] = digests(tensorspan.load(file))
with fsspec.open(settings["presigned"]) as file:
    found["presigned"] = digests(tensorspan.load(file))
print(json.dumps(found))
