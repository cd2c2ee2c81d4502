import importlib
import os
import sys
from typing import Any

import litserve
import orjson
from fastapi import Request, Response


class Inference(litserve.LitAPI):  # type: ignore[misc]
    def setup(self, device: str) -> None:
        self.model = importlib.import_module(sys.argv[1])

    def decode_request(self, request: Request) -> Any:
        return request["input"]

    def predict(self, inputs: list[Any]) -> list[Any]:
        return list(self.model.predict(self.model.from_json(inputs)).numpy())

    def encode_response(self, output: Any) -> Response:
        body = orjson.dumps({"output": output}, option=orjson.OPT_SERIALIZE_NUMPY)
        return Response(body, media_type="application/json")


if __name__ == "__main__":
    port, size, wait_ms = map(int, sys.argv[2:])
    # The benchmark pauses this group between its turns.
    os.setpgid(0, 0)
    api = Inference(max_batch_size=size, batch_timeout=wait_ms / 1000)
    litserve.LitServer(api, accelerator="cpu", timeout=False, fast_queue=True).run(
        host="127.0.0.1",
        port=port,
        generate_client_file=False,
        log_level="error",
        loop="uvloop",
        http="httptools",
        access_log=False,
        timeout_keep_alive=600,
    )
