// Requests to the server. Paths are relative, so that the pages also work below a proxy's prefix.

import { t } from "./language.js";
import { queryOf } from "./route.js";

/** A window event for a 401 reply. Its detail is the error's code. */
export const SIGNED_OUT = "chatloom:signed-out";

/** A connection this long silent is dead: the server pings streams, and ends long polls, sooner. */
export const SILENT_MILLISECONDS = 35_000;

/** How to reach the inspector's routes. The customers' chat overrides these fields. */
export const server = {
  base: "inspector/",
  // Another site cannot add this header, so it cannot act with the admin's cookie.
  headers: { "X-Chatloom-Page": "1" },
  errorOf: ({ message, code, status }) =>
    Object.assign(new Error(message ?? `HTTP ${status}`), { fromServer: Boolean(code) }),
};

const unreachable = () => new Error(t("The server cannot be reached."));

export async function request(path, { method, query = {}, json, body, signal } = {}) {
  const headers = { ...server.headers, ...(json && { "Content-Type": "application/json" }) };
  body ??= JSON.stringify(json);
  method ??= body ? "POST" : "GET";
  const response = await fetch(`${server.base}${path}${queryOf(query)}`, {
    method,
    headers,
    body,
    signal,
  }).catch((error) => Promise.reject(signal?.aborted ? error : unreachable()));
  if (response.ok) return response;
  const { message, code } = await response.json().catch(() => ({}));
  const refusal = { code, status: response.status, retryAfter: Number(response.headers.get("Retry-After")) };
  if (response.status === 401) dispatchEvent(new CustomEvent(SIGNED_OUT, { detail: code }));
  throw Object.assign(server.errorOf({ message, ...refusal }), refusal);
}

export const fetchJson = async (path, options) => (await request(path, options)).json();

/** A template tag for paths, which escapes each value. */
export const apiPath = (strings, ...values) => String.raw(strings, ...values.map(encodeURIComponent));

/** The JSON frames of a stream of server-sent events. It ends early on `signal`, or on a dead connection. */
export async function* frames(response, signal) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const hangUp = () => reader.cancel().catch(() => {});
  signal.addEventListener("abort", hangUp);
  const next = async () => {
    const silence = setTimeout(hangUp, SILENT_MILLISECONDS);
    try {
      return await reader.read();
    } catch {
      throw unreachable();
    } finally {
      clearTimeout(silence);
    }
  };
  let rest = "";
  for (let read = await next(); !read.done; read = await next()) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    yield* lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice(5)));
  }
  signal.throwIfAborted();
}
