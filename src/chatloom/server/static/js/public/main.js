// The customers' chat: who is visiting, and the frame around their conversations.

import { fetchJson, server, SIGNED_OUT } from "../api.js";
import { useThread } from "../chat/thread.js";
import { WorkflowView } from "../chat/views.js";
import { language, applyLanguage, t } from "../language.js";
import { html, render, useEffect, useLayoutEffect, useState } from "../ui.js";
import { Empty, IconButton, Waiting } from "../widgets.js";
import { Conversation, Footer } from "./conversation.js";
import { History } from "./history.js";
import { connect, isWidget, remember, postToShop, tokenRefused } from "./host.js";
import { errorOf } from "./refusals.js";

const newSecret = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join(
    "",
  );

/** `guest` is the secret that identifies this browser. The rest is where the visitor left off. */
let memory;
const updateMemory = (changes) => remember((memory = { ...memory, ...changes }));

function Visit({ token, ...shown }) {
  const [{ app, error }, setAnswer] = useState({});
  const [attempt, setAttempt] = useState(0);
  useEffect(() => {
    const abort = new AbortController();
    server.headers = token ? { "X-Chatloom-Token": token } : { "X-Chatloom-Guest": memory.guest };
    fetchJson("about", { signal: abort.signal }).then(
      (app) => setAnswer({ app }),
      (error) => abort.signal.aborted || setAnswer({ error }),
    );
    return () => abort.abort();
  }, [token, attempt]);
  if (app) return html`<${Panel} key=${app.visitor} app=${app} ...${shown} />`;
  return html`
    <${Bar} />
    <main class="waiting">
      ${
        error
          ? html`<${Empty} title=${error.message} />
              <button class="button" onClick=${() => setAttempt(attempt + 1)}>${t("Try again")}</button>`
          : html`<${Waiting} on=${{}} />`
      }
    </main>
  `;
}

const Bar = ({ children }) =>
  html`<header class="bar">
    ${children}
    ${isWidget && html`<${IconButton} icon="close" label=${t("Close the chat")} onClick=${() => postToShop("close")} />`}
  </header>`;

function Panel({ app, isOpen, takesFocus }) {
  const [id, setId] = useState(memory.visitor === app.visitor ? memory.thread : undefined);
  const [showsHistory, setShowsHistory] = useState(false);
  const thread = useThread(app, id);
  const open = (chosen) => {
    setId(chosen);
    setShowsHistory(false);
  };
  const latest = thread.messages.findLast((message) => message.answer && message.status !== "running")?.id;
  const isWaiting = Boolean(thread.handoff || thread.live || thread.messages.at(-1)?.status === "paused");
  useEffect(() => {
    if (thread.error?.status === 404) return open(undefined); // deleted, here or by the shop
    if (thread.loading) return updateMemory({ visitor: app.visitor, thread: id });
    const seen = isOpen ? latest : memory.seen;
    const hasNews = Boolean(latest) && latest !== seen;
    updateMemory({ visitor: app.visitor, thread: id, seen, hasNews, isWaiting });
  }, [thread, thread.loading, thread.error, latest, isWaiting, isOpen]);
  useLayoutEffect(() => void (document.title = app.title), [app]);
  useEffect(() => {
    const box = matchMedia("(pointer: fine)").matches && document.querySelector(".composer textarea");
    if (takesFocus || document.hasFocus()) (box || document.querySelector(".bar h1")).focus();
  }, [takesFocus, showsHistory]);

  const person = thread.handoff && (thread.handoff.operator || t("Support team"));
  return html`
    <${Bar}>
      ${
        showsHistory
          ? html`<${IconButton} icon="back" label=${t("Back")} onClick=${() => setShowsHistory(false)} />`
          : html`<span class="avatar" aria-hidden="true">${app.icon || [...app.title][0]}</span>`
      }
      <div class="who">
        <h1 class="said" tabindex="-1">${showsHistory ? t("Your conversations") : app.title}</h1>
        ${!showsHistory && html`<small class="said">${person || t("AI assistant")}</small>`}
      </div>
      ${(id || showsHistory) && app.is_chat && html`<${IconButton} icon="plus" label=${t("New conversation")} onClick=${() => open(undefined)} />`}
      ${app.is_chat && !showsHistory && html`<${IconButton} icon="history" label=${t("Your conversations")} onClick=${() => setShowsHistory(true)} />`}
    <//>
    ${
      showsHistory
        ? html`<${History}
            app=${app}
            chosen=${id}
            onOpen=${open}
            onDeleted=${(gone) => gone === id && setId(undefined)}
          />`
        : html`<${app.is_chat ? Conversation : WorkflowView}
            thread=${thread}
            onNew=${open}
            Footer=${Footer}
          />`
    }
  `;
}

Object.assign(server, { base: `${location.pathname}/`, errorOf });
addEventListener(SIGNED_OUT, ({ detail }) => tokenRefused(detail));
addEventListener("keydown", ({ key, isComposing }) => {
  if (key === "Escape" && !isComposing && !document.querySelector("dialog[open]")) postToShop("close");
});
document.documentElement.classList.toggle("widget", isWidget);
connect(({ memory: remembered, token, language: shopLanguage, color, theme, isOpen, takesFocus }) => {
  memory ??= { guest: newSecret(), ...remembered };
  updateMemory({});
  applyLanguage(shopLanguage || language);
  const { style } = document.documentElement;
  if (CSS.supports("color", color)) style.setProperty("--brand", color);
  if (isWidget) style.colorScheme = { dark: "dark", auto: "light dark" }[theme] ?? "light";
  render(html`<${Visit} token=${token} isOpen=${isOpen} takesFocus=${takesFocus} />`, document.body);
});
