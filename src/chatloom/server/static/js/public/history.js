// A visitor's past conversations.

import { apiPath, request } from "../api.js";
import { conversationsOf } from "../chat/service.js";
import { THREADS_CHANGED, useThreadsVersion } from "../chat/thread.js";
import { dateTime } from "../format.js";
import { t } from "../language.js";
import { useAction, usePages } from "../load.js";
import { html, useState } from "../ui.js";
import { Dialog, Empty, Failure, IconButton, More, Waiting } from "../widgets.js";

export function History({ app, chosen, onOpen, onDeleted }) {
  const past = usePages(...conversationsOf(app), useThreadsVersion());
  const [toDelete, setToDelete] = useState(null);
  const deleting = useAction(async () => {
    await request(apiPath`conversations/${toDelete.id}`, { method: "DELETE" });
    onDeleted(toDelete.id);
    setToDelete(null);
    dispatchEvent(new Event(THREADS_CHANGED));
  });
  const nameOf = (entry) => entry.name || t("Conversation");
  const item = (entry) => html`
    <li key=${entry.id}>
      <button aria-current=${entry.id === chosen} onClick=${() => onOpen(entry.id)}>
        <span class="said">${nameOf(entry)}</span>
        <small>
          ${dateTime(entry.updated_at)}
          ${(entry.is_handed_off || entry.is_paused) && html`<span class="badge info">${entry.is_handed_off ? t("With our team") : t("Waiting")}</span>`}
        </small>
      </button>
      <${IconButton}
        icon="trash"
        label=${t("Delete {name}", { name: nameOf(entry) })}
        onClick=${() => setToDelete(entry)}
      />
    </li>
  `;
  return html`<main>
    <div class="transcript">
      <div class="column">
        ${
          past.data
            ? html`<ul class="past">
                ${past.data.map(item)}
              </ul>`
            : html`<${Waiting} on=${past} />`
        }
        ${past.data?.length === 0 && html`<${Empty} title=${t("No conversations yet")} />`}
        <${More} action=${past.more} />
      </div>
    </div>
    ${
      toDelete &&
      html`<${Dialog} title=${t("Delete this conversation?")} onClose=${() => setToDelete(null)}>
        <p>${nameOf(toDelete)}</p>
        <${Failure} error=${deleting.error} />
        <div class="actions">
          <button class="button primary" onClick=${deleting.run}>${t("Delete")}</button>
        </div>
      <//>`
    }
  </main>`;
}
