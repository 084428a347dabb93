// Where the chat lives: in the widget's frame on a shop's page, or as a page of its own.
// In a frame, the shop's page keeps what must be remembered, since browsers often refuse a frame any storage.

import { browserStorage, tabStorage } from "../storage.js";

const query = new URLSearchParams(location.search);
export const isWidget = window !== parent && query.has("widget");

const key = `visit:${location.pathname}`;
let shopOrigin;

/** Calls `onSettings` with `{memory, token, language, color, theme, isOpen, takesFocus}`, and again on a change. */
export function connect(onSettings) {
  if (isWidget) {
    // The server lets only listed origins frame this page, so its parent is one of them.
    addEventListener("message", ({ source, origin, data }) => {
      if (source !== parent || data?.chatloom !== "settings") return;
      shopOrigin = origin;
      onSettings(data);
    });
    return parent.postMessage({ chatloom: "ready" }, "*");
  }
  const read = () => {
    const token = new URLSearchParams(location.hash.slice(1)).get("token");
    if (token !== null) {
      tabStorage.set(key, token);
      history.replaceState(null, "", location.pathname + location.search); // keep it out of bookmarks
    }
    const settings = { memory: browserStorage.get(key), language: query.get("lang"), isOpen: true };
    onSettings({ ...settings, token: token ?? tabStorage.get(key) });
  };
  addEventListener("hashchange", read);
  read();
}

export function postToShop(what, values) {
  if (isWidget) parent.postMessage({ chatloom: what, ...values }, shopOrigin);
}

/** Outside the widget nobody can renew a token, so it is dropped, and a reload continues as a guest. */
export function tokenRefused(code) {
  if (!isWidget) tabStorage.set(key, null);
  else if (code === "token_expired") postToShop("expired");
}

export function remember(memory) {
  if (isWidget) postToShop("remember", { memory });
  else browserStorage.set(key, memory);
}
