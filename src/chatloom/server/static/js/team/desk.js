// The hand-off desk: the conversations that are with a person, and the place to answer them.

import { apiPath } from "../api.js";
import { Composer } from "../chat/composer.js";
import { Footer } from "../chat/page.js";
import { handoff } from "../chat/service.js";
import { THREADS_CHANGED, useThread, useThreadsVersion } from "../chat/thread.js";
import { Transcript } from "../chat/views.js";
import { dateTime } from "../format.js";
import { Icon } from "../icons.js";
import { t } from "../language.js";
import { useData } from "../load.js";
import { linkTo } from "../route.js";
import { browserStorage } from "../storage.js";
import { classes, html, useEffect, useMemo, useState } from "../ui.js";
import { Empty, Facts, Failure, Notice, Waiting } from "../widgets.js";

const POLL_MILLISECONDS = 3000;

export function Desk({ route, apps }) {
  const waiting = useData("handoffs", {}, useThreadsVersion());
  const chosen = useData(route.conversation && apiPath`conversations/${route.conversation}`);
  useEffect(() => {
    const timer = setInterval(() => dispatchEvent(new Event(THREADS_CHANGED)), POLL_MILLISECONDS);
    return () => clearInterval(timer);
  }, []);
  const items = waiting.data?.items;
  const item = (entry) => html`
    <a
      key=${entry.conversation_id}
      href=${linkTo({ page: "desk", conversation: entry.conversation_id })}
      aria-current=${entry.conversation_id === route.conversation}
    >
      <span class="said">${entry.name || t("Untitled")}</span>
      <small class="said">${entry.app} · ${dateTime(entry.created_at)}</small>
      ${entry.is_unanswered && html`<span class="badge warning">${t("Needs a reply")}</span>`}
    </a>
  `;
  const conversation = chosen.data?.conversation;
  const app = apps.find(({ name, fault }) => name === conversation?.app && !fault);
  return html`<div class=${classes("chat desk", !route.conversation && "drawer-open")}>
    <aside>
      <nav aria-label=${t("Hand-offs")}>
        ${items?.map(item)} ${items?.length === 0 && html`<${Empty} title=${t("Nobody is waiting")} />`}
        <${Failure} error=${waiting.error} />
      </nav>
    </aside>
    ${
      app
        ? html`<${OperatorView} key=${conversation.id} served=${app} conversation=${conversation} />`
        : html`<main>
            ${!route.conversation && html`<${Empty} title=${t("Choose a conversation")}>${t("You can also take over any conversation from the inspector.")}<//>`}
            ${conversation && html`<${Notice}>${t("This server has no app named {name}.", { name: conversation.app })}<//>`}
            ${route.conversation && !conversation && html`<${Waiting} on=${chosen} />`}
          </main>`
    }
  </div>`;
}

function OperatorView({ served, conversation: { id, name, end_user: user } }) {
  const app = useMemo(() => ({ ...served, user, uploads: null }), [served]);
  const thread = useThread(app, id);
  const [operator, setOperator] = useState(browserStorage.get("operator") ?? "");
  const act = (step, json, method) => handoff(app, id, step, json, method).then(() => thread.refresh());
  const reply = () =>
    thread.attempt(async () => {
      const { text } = thread.draft;
      await act("/messages", { text, operator });
      thread.edit((draft) => ({ text: draft.text.replace(text, "") }));
    });
  const askers = { customer: t("The customer asked"), flow: t("The flow asked"), operator: t("Taken over") };
  const { asked_by: askedBy, reason } = thread.handoff ?? {};
  return html`<main>
    <header class="heading">
      <a class="up" href=${linkTo({ page: "desk" })} aria-label=${t("Hand-offs")}><${Icon} name="back" /></a>
      <h1 title=${name}>${name || t("Untitled")}</h1>
      <div class="actions push">
        ${thread.handoff && html`<button class="button" onClick=${() => thread.attempt(() => act("", {}, "DELETE"))}>${t("Hand back")}</button>`}
      </div>
    </header>
    <${Facts} items=${[app.title, user, askers[askedBy], reason]} />
    <${Transcript} thread=${thread} Footer=${Footer} />
    ${
      thread.handoff
        ? html`<${Composer} thread=${thread} onSend=${reply}>
            <label class="inline muted">
              ${t("Reply as")}
              <input
                value=${operator}
                maxlength="100"
                placeholder=${t("Support team")}
                onInput=${({ target }) => setOperator(browserStorage.set("operator", target.value))}
              />
            </label>
          <//>`
        : !thread.loading &&
          html`<div class="column compose">
            <${Failure} error=${thread.refusal} />
            <button class="button primary" onClick=${() => thread.attempt(() => act(""))}>
              <${Icon} name="person" />${t("Take over")}
            </button>
          </div>`
    }
  </main>`;
}
