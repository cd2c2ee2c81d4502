import { once } from "node:events";
import { createReadStream } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { ones, save } from "tensorspan";

export const token = "a token";

await save("served.safetensors", { "wte.weight": ones([4, 32]) });
const server = createServer((_request, response) => createReadStream("served.safetensors").pipe(response));
server.on("connection", (socket) => socket.unref());
await once(server.listen(0, "127.0.0.1").unref(), "listening");
process.env.SAMPLE_CHECKPOINT_URL = `http://127.0.0.1:${(server.address() as AddressInfo).port}/model.safetensors`;
