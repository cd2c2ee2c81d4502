// A MinIO server with a private bucket and a public one, and the signing of requests to it.
import { mkdtempSync, rmSync } from "node:fs";
import { networkInterfaces, tmpdir } from "node:os";
import { join } from "node:path";
import { AwsClient } from "aws4fetch";
import { execa } from "execa";
import { expect, vi } from "vitest";

/** The namespace is new, so the port is free. */
export const ENDPOINT = "http://127.0.0.1:9000";
export const ACCOUNT = { accessKeyId: "MADEUPACCESSKEY", secretAccessKey: "made-up-secret", region: "us-east-1" };

const client = new AwsClient({ ...ACCOUNT, service: "s3", retries: 0 });

/** Gives the function that stops the server. */
export async function startMinio() {
  expect(Object.keys(networkInterfaces()), "s3.test.ts gives these cases a namespace").toEqual(["lo"]);
  const home = mkdtempSync(join(tmpdir(), "tensorspan-test-"));
  const env = {
    HOME: home,
    MINIO_ROOT_USER: ACCOUNT.accessKeyId,
    MINIO_ROOT_PASSWORD: ACCOUNT.secretAccessKey,
    MINIO_UPDATE: "off",
    MINIO_CALLHOME_ENABLE: "off",
    MINIO_BROWSER: "off",
  };
  const args = ["server", "--quiet", "--address", new URL(ENDPOINT).host, join(home, "data")];
  const server = execa(process.env.MINIO!, args, { env, extendEnv: false, reject: false, stderr: "inherit" });
  await vi.waitFor(() => put("private"), { timeout: 50_000, interval: 100 });
  await put("public");
  const reading = { Effect: "Allow", Principal: "*", Action: "s3:GetObject", Resource: "arn:aws:s3:::public/*" };
  await put("public?policy", JSON.stringify({ Version: "2012-10-17", Statement: [reading] }));
  return async () => {
    server.kill("SIGKILL");
    await server;
    rmSync(home, { recursive: true });
  };
}

export function urlOf(key) {
  return new URL(key, ENDPOINT);
}

export async function put(key, body?, headers = {}) {
  const response = await client.fetch(urlOf(key), { method: "PUT", body, headers });
  if (!response.ok) throw new Error(`MinIO refused ${key}: ${await response.text()}`);
}

/** The URL is good for one method, and for ten minutes. `signing` takes aws4fetch's options. */
export async function presign(key, signing = {}, method = "GET") {
  const request = await client.sign(urlOf(`${key}?X-Amz-Expires=600`), {
    method,
    aws: { signQuery: true, ...signing },
  });
  return new URL(request.url);
}

/** The headers that sign any GET of `key`. */
export async function signedHeaders(key) {
  return Object.fromEntries((await client.sign(urlOf(key))).headers);
}
