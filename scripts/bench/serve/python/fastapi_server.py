import importlib
import sys

import orjson
import uvicorn
from fastapi import FastAPI, Request, Response

model, port = importlib.import_module(sys.argv[1]), int(sys.argv[2])
app = FastAPI(telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False})


async def predict(request: Request) -> Response:
    output = model.predict_one(model.from_json(orjson.loads(await request.body())["input"]))
    body = orjson.dumps({"output": output.numpy()}, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(body, media_type="application/json")


app.add_api_route("/predict", predict, methods=["POST"])
uvicorn.run(
    app, port=port, loop="uvloop", http="httptools", access_log=False, log_level="warning", timeout_keep_alive=600
)
