import importlib
import os
import sys
from typing import Any

import orjson
from mosec import Server, Worker


class Inference(Worker):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.model = importlib.import_module(sys.argv[1])

    def forward(self, data: list[Any]) -> list[Any]:
        outputs = self.model.predict(self.model.from_json([request["input"] for request in data]))
        return [{"output": row} for row in self.rows_of(outputs)]

    def rows_of(self, outputs: Any) -> Any:
        return outputs.tolist()


class InferenceWithOrjson(Inference):
    def deserialize(self, data: bytes) -> Any:
        return orjson.loads(data)

    def rows_of(self, outputs: Any) -> Any:
        return outputs.numpy()

    def serialize(self, data: Any) -> Any:
        return orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY)


if __name__ == "__main__":
    port, size, wait_ms, library = sys.argv[2:]
    os.environ.update(MOSEC_ADDRESS="127.0.0.1", MOSEC_PORT=port, MOSEC_LOG_LEVEL="error", MOSEC_TIMEOUT="60000")
    worker = {"json": Inference, "orjson": InferenceWithOrjson}[library]
    server = Server()
    server.append_worker(worker, max_batch_size=int(size), max_wait_time=int(wait_ms), route="/predict")
    server.run()
