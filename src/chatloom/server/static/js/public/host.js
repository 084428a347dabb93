// Where the chat lives: in the widget's frame on a shop's page, or as a page of its own.
// In a frame, the shop's page keeps what must be remembered, since browsers often refuse a frame any storage.

import { forThisBrowser, forThisTab } from "../storage.js";

const asked = new URLSearchParams(location.search);
export const isWidget = window !== parent && asked.has("widget");

const key = `visit:${location.pathname}`;
let shopOrigin;

/** `onSettings` gets `{memory, token, language, color, theme, isOpen, takesFocus}`: at the start, and again when they change. */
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
      forThisTab.set(key, token);
      history.replaceState(null, "", location.pathname + location.search); // keep it out of bookmarks
    }
    const settings = { memory: forThisBrowser.get(key), language: asked.get("lang"), isOpen: true };
    onSettings({ ...settings, token: token ?? forThisTab.get(key) });
  };
  addEventListener("hashchange", read);
  read();
}

export function tell(what, values) {
  if (isWidget) parent.postMessage({ chatloom: what, ...values }, shopOrigin);
}

/** A page of its own has nobody to renew a token. Once it is dropped, a reload goes on as a guest. */
export function tokenRefused(code) {
  if (!isWidget) forThisTab.set(key, null);
  else if (code === "token_expired") tell("expired");
}

export function remember(memory) {
  if (isWidget) tell("remember", { memory });
  else forThisBrowser.set(key, memory);
}
