// A conversation: its turns at the side, and either its overview or one turn. Also a run that has none.

import { apiPath, request } from "../api.js";
import { CHAT_USER } from "../chat/service.js";
import { largest, dateTime, number } from "../format.js";
import { Icon } from "../icons.js";
import { t } from "../language.js";
import { useAction, useData } from "../load.js";
import { moveWithArrowKeys, linkTo } from "../route.js";
import { html, useEffect, useRef } from "../ui.js";
import { Facts, Failure, Status, Waiting } from "../widgets.js";
import { linkToList, runName } from "./listing.js";
import { Overview } from "./overview.js";
import { Turn } from "./turn.js";

export function Conversation({ route }) {
  const path = apiPath`conversations/${route.conversation}`;
  const loaded = useData(path);
  const run = useData(route.run && apiPath`runs/${route.run}`);
  if (!loaded.data) return html`<${Waiting} on=${loaded} />`;
  const { conversation, turns } = loaded.data;
  const { id, app, end_user: user } = conversation;
  return html`
    <${Heading}
      list="conversations"
      title=${conversation.name || t("Untitled")}
      about=${conversation}
      path=${path}
      saveLabel=${t("Save as a test ({n} turn)|Save as a test (all {n} turns)", { n: turns.length })}
    >
      <a class="button" href=${linkTo({ page: "desk", conversation: id })} aria-label=${t("Take over")}>
        <${Icon} name="person" /><span class="wide">${t("Take over")}</span>
      </a>
      ${
        user === CHAT_USER &&
        html`<a
          class="button"
          href=${linkTo({ page: "chat", app, conversation: id })}
          aria-label=${t("Continue")}
        >
          <${Icon} name="answer" /><span class="wide">${t("Continue")}</span>
        </a>`
      }
    <//>
    <div class="split">
      <${TurnList} route=${route} turns=${turns} />
      <main class="pane" key=${route.run}>
        ${!route.run && html`<${Overview} route=${route} conversation=${conversation} turns=${turns} />`}
        ${route.run && (run.data ? html`<${Turn} route=${route} run=${run.data} peers=${turns} />` : html`<${Waiting} on=${run} />`)}
      </main>
    </div>
  `;
}

export function StandaloneRun({ route }) {
  const path = apiPath`runs/${route.run}`;
  const run = useData(path);
  const peers = useData(run.data && "runs", { app: run.data?.app });
  if (!run.data) return html`<${Waiting} on=${run} />`;
  return html`
    <${Heading} list="runs" title=${runName(run.data)} about=${run.data} path=${path} />
    <main class="pane">
      <${Turn} route=${route} run=${run.data} peers=${peers.data?.items.toReversed() ?? []} />
    </main>
  `;
}

function Heading({ list, title, about, path, saveLabel = t("Save as a test"), children }) {
  const save = useAction(async () => {
    const href = URL.createObjectURL(await (await request(`${path}/case`)).blob());
    Object.assign(document.createElement("a"), { href, download: `${about.app}.test.yml` }).click();
    URL.revokeObjectURL(href);
  });
  const listName = list === "runs" ? t("Workflow runs") : t("Conversations");
  return html`
    <header class="heading">
      <a class="up" href=${linkToList(list)} aria-label=${listName}>
        <${Icon} name="back" /><span class="wide">${listName}</span>
      </a>
      <h1 title=${title}>${title}</h1>
      <div class="owner"><${Facts} items=${[about.app, about.end_user, dateTime(about.created_at)]} /></div>
      <div class="actions push">
        ${children}
        <button class="button" disabled=${save.busy} onClick=${save.run} aria-label=${saveLabel}>
          <${Icon} name="download" /><span class="wide">${saveLabel}</span>
        </button>
      </div>
    </header>
    <${Failure} error=${save.error} />
  `;
}

function TurnList({ route, turns }) {
  const list = useRef();
  const { conversation, view, budget } = route;
  const scale = largest(turns, (turn) => Math.max(turn.tokens, turn.faithful_tokens)) || 1;
  useEffect(() => {
    list.current
      .querySelector("[aria-current=true]")
      ?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }, [route.run]);
  const item = (turn) => html`
    <a
      key=${turn.id}
      href=${linkTo({ page: "inspect", conversation, run: turn.id, view, budget })}
      aria-current=${turn.id === route.run}
      tabindex=${turn.id === route.run ? 0 : -1}
    >
      <b>${turn.turn ?? "…"}</b>
      <span class="said">${turn.query}</span>
      ${turn.status !== "succeeded" && html`<${Status} short status=${turn.status} />`}
      <span class="gauge">
        <i class="faithful" style=${{ width: `${(100 * turn.faithful_tokens) / scale}%` }} />
        <i class="sent" style=${{ width: `${(100 * turn.tokens) / scale}%` }} />
      </span>
      <small>${number(turn.tokens)}</small>
    </a>
  `;
  return html`<nav class="turns" ref=${list} aria-label=${t("Turns")} onKeyDown=${moveWithArrowKeys}>
    <a class="all" href=${linkTo({ page: "inspect", conversation })} aria-current=${!route.run}>
      <${Icon} name="plot" />${t("Overview")}
    </a>
    ${turns.map(item)}
  </nav>`;
}
