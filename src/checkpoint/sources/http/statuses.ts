import type { TensorspanError } from "../../../errors.js";
import { requireOnUse } from "../../../on-use.js";
import { cannotRead } from "../range-file.js";

const http = requireOnUse<typeof import("node:http")>("node:http");

/** The statuses that another try may not get. Those from 520 on are Cloudflare's. */
export const PASSING_STATUSES: ReadonlySet<number> = new Set([
  408, 425, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524,
]);

const SYSTEM_CODES: Readonly<Record<number, string>> = {
  400: "EINVAL",
  401: "EACCES",
  403: "EACCES",
  404: "ENOENT",
  410: "ENOENT",
};

/** Has none of the server's own words, which may repeat the request's credentials. */
export function statusError(name: string, status: number, detail = ""): TensorspanError {
  const phrase = http().STATUS_CODES[status];
  return cannotRead(name, `the server answered ${status}${phrase ? ` ${phrase}` : ""}${detail}`, SYSTEM_CODES[status]);
}
