// The API of one app. The admin's session may act as any user; a visitor acts only as themselves.

import { apiPath, fetchJson, request, SILENT_MILLISECONDS } from "../api.js";

/** The end user whose conversations the chat page holds. */
export const CHAT_USER = "chat-page";

const RUN_ROUTES = { workflow: "workflow-runs", completion: "completion-messages" };

const appPath = (app, path) => (app.visitor ? path : apiPath`apps/${app.name}/` + path);
const userOf = (app) => (app.visitor ? undefined : (app.user ?? CHAT_USER));
const post = (app, path, json, method) =>
  request(appPath(app, path), { method, json: { ...json, user: userOf(app) } });
const get = (app, path, query, signal) =>
  request(appPath(app, path), { query: { ...query, user: userOf(app) }, signal });

/** The path and query of the app's conversations, for `usePages`. */
export const conversationsOf = (app) => [appPath(app, "conversations"), { user: userOf(app) }];

/** The run's ids, and the response that streams it. */
export async function start(app, fields) {
  const route = app.visitor ? "runs" : (RUN_ROUTES[app.mode] ?? "chat-messages");
  const response = await post(app, route, { ...fields, response_mode: "streaming" });
  const header = (name) => response.headers.get(`X-Chatloom-${name}`);
  return { id: header("Run"), conversation_id: header("Conversation"), response };
}

/** A response that streams a run from its beginning. */
export const follow = (app, runId, signal) => get(app, apiPath`runs/${runId}/events`, {}, signal);

export const stop = (app, runId) => post(app, apiPath`runs/${runId}/stop`);

export const submitForm = (app, token, action, inputs) => post(app, apiPath`forms/${token}`, { action, inputs });

/** A conversation's stamp and hand-off. The server answers once the stamp is no longer the given one. */
export async function nextChange(app, id, stamp, signal) {
  const inTime = AbortSignal.any?.([signal, AbortSignal.timeout(SILENT_MILLISECONDS)]) ?? signal;
  return (await get(app, apiPath`conversations/${id}/changes`, { stamp }, inTime)).json();
}

/** A page of a thread's messages, oldest first. */
export async function messages(app, id, before, signal) {
  if (!app.is_chat) return { items: [await fetchJson(apiPath`runs/${id}/message`, { signal })] };
  const { items, next } = await fetchJson(apiPath`conversations/${id}/messages`, { query: { before }, signal });
  return { items: items.toReversed(), next };
}

/** `step` is "" to take over and "/messages" to reply. The method DELETE hands back. */
export const handoff = (app, id, step, json, method) =>
  post(app, apiPath`conversations/${id}/handoff` + step, json, method);

/** Gives the stored file's id. */
export async function upload(app, file, signal) {
  const body = new FormData();
  if (userOf(app)) body.set("user", userOf(app));
  body.set("file", file);
  return (await fetchJson(appPath(app, "files"), { body, signal })).id;
}
