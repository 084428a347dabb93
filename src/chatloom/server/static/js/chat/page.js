// The chat page: the apps and past conversations at the side, and the open one.

import { savingsOf } from "../bill.js";
import { dateTime } from "../format.js";
import { Icon } from "../icons.js";
import { runName } from "../inspector/listing.js";
import { t } from "../language.js";
import { usePages } from "../load.js";
import { linkTo } from "../route.js";
import { classes, html, useEffect, useState } from "../ui.js";
import { Copy, Empty, Facts, Failure, IconButton, More, Notice, ServerNotice, Status } from "../widgets.js";
import { CHAT_USER, conversationsOf } from "./service.js";
import { useThread, useThreadsVersion } from "./thread.js";
import { ChatView, WorkflowView } from "./views.js";

export function Chat({ route, apps }) {
  const [drawerOpen, setDrawerOpen] = useState(false);
  const named = (name) => apps.find((app) => app.name === name);
  const app = route.app ? named(route.app) : (named(sessionStorage.app) ?? apps[0]);
  useEffect(() => {
    setDrawerOpen(false);
    if (app) sessionStorage.app = app.name;
  }, [route]);
  if (!apps.length)
    return html`<main>
      <${Empty} title=${t("No app is being served")}
        >${t("Save a Dify export in the served folder, and reload this page.")}<//
      >
    </main>`;
  const kind = app?.is_chat ? "conversation" : "run";
  return html`
    <div class="drawer-bar">
      <${IconButton}
        icon="menu"
        label=${t("Apps and history")}
        aria-expanded=${drawerOpen}
        onClick=${() => setDrawerOpen(!drawerOpen)}
      />
      <strong class="said">${app?.title}</strong>
    </div>
    <div class=${classes("chat", drawerOpen && "drawer-open")}>
      <aside onClick=${({ target }) => target.closest("a") && setDrawerOpen(false)}>
        <select
          aria-label=${t("App")}
          value=${app?.name}
          onChange=${(event) => location.assign(linkTo({ page: "chat", app: event.target.value }))}
        >
          ${apps.map(({ name, title }) => html`<option value=${name}>${title.toLowerCase() === name.toLowerCase() ? name : `${title} (${name})`}</option>`)}
        </select>
        ${app && !app.fault && html`<${History} app=${app} kind=${kind} chosen=${route[kind]} />`}
      </aside>
      ${
        app && !app.fault
          ? html`<${OpenThread} key=${app.name} app=${app} kind=${kind} id=${route[kind]} />`
          : html`<main class="waiting">
              ${app ? html`<${ServerNotice} text=${app.fault} />` : html`<${Notice}>${t("This server has no app named {name}.", { name: route.app })}<//>`}
            </main>`
      }
    </div>
  `;
}

function OpenThread({ app, kind, id }) {
  const thread = useThread(app, id);
  const onNew = (made) => location.replace(linkTo({ page: "chat", app: app.name, [kind]: made }));
  return html`<${app.is_chat ? ChatView : WorkflowView}
    thread=${thread}
    onNew=${onNew}
    Footer=${Footer}
    after=${() => thread.handoff && html`<p class="event" role="status">${t("Waiting for a person")}</p>`}
  />`;
}

export function Footer({ message }) {
  const { id, answer, status, tokens, faithful_tokens: faithful } = message;
  if (status === "running")
    return html`<footer>${answer && html`<i class="spinner" />`}<span>${message.step}</span></footer>`;
  const counts = { tokens, faithful };
  const inspect = linkTo({ page: "inspect", conversation: message.conversation_id, run: id });
  return html`
    ${message.error && html`<${ServerNotice} text=${message.error} />`}
    <footer>
      ${!["succeeded", "failed", "paused"].includes(status) && html`<${Status} status=${status} />`}
      <${Facts}
        items=${[
          html`<a href=${inspect}>${t("Inspect")}</a>`,
          tokens > 0 &&
            (tokens === faithful
              ? t("{tokens} prompt tokens", counts)
              : t("{tokens} prompt tokens, against {faithful} without the compiler", counts)),
          message.bill?.cached_tokens > 0 && t("{n} cached", { n: message.bill.cached_tokens }),
          ...savingsOf(message.bill),
        ]}
      />
      ${answer && html`<${Copy} text=${() => answer} />`}
    </footer>
  `;
}

function History({ app, kind, chosen }) {
  const list = app.is_chat ? conversationsOf(app) : ["runs", { app: app.name, end_user: CHAT_USER }];
  const past = usePages(...list, useThreadsVersion());
  const item = (entry) => html`
    <a
      key=${entry.id}
      href=${linkTo({ page: "chat", app: app.name, [kind]: entry.id })}
      aria-current=${entry.id === chosen}
    >
      <span class="said">${app.is_chat ? entry.name || t("Untitled") : runName(entry)}</span>
      <small>${dateTime(entry.updated_at ?? entry.created_at)}</small>
      ${(entry.is_paused || entry.is_handed_off || entry.status === "paused") && html`<${Status} status="paused" />`}
    </a>
  `;
  return html`
    <a class="button" href=${linkTo({ page: "chat", app: app.name })}>
      <${Icon} name="plus" />${app.is_chat ? t("New conversation") : t("New run")}
    </a>
    <nav aria-label=${t("Recent")}>
      ${past.data?.map(item)}<${More} action=${past.more} /><${Failure} error=${past.error} />
    </nav>
  `;
}
