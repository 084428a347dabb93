// What a customer's conversation has beyond the shared view: ratings, follow-up questions and hand-off.

import { apiPath, fetchJson, request } from "../api.js";
import { ChatView, Suggestions } from "../chat/views.js";
import { Icon } from "../icons.js";
import { t } from "../language.js";
import { useAction } from "../load.js";
import { html, useEffect } from "../ui.js";
import { Copy, Failure, IconButton, Notice } from "../widgets.js";

export function Conversation({ thread, onNew }) {
  const { app, handoff } = thread;
  const askForPerson = () =>
    thread.attempt(async () => {
      const asked = await fetchJson("handoff", { json: { conversation_id: thread.id } });
      thread.moveTo(asked.conversation_id, onNew);
    });
  const after = (send) => html`
    ${app.follow_ups && !handoff && html`<${FollowUps} thread=${thread} onChoose=${send} />`}
    <div role="status">
      ${handoff?.operator === null && html`<p class="event">${t("Waiting for our team. You can keep writing.")}</p>`}
    </div>
  `;
  return html`<${ChatView} thread=${thread} onNew=${onNew} Footer=${Footer} after=${after}>
    ${app.handoff && !handoff && html`<button class="link" onClick=${askForPerson}><${Icon} name="person" />${t("Talk to a person")}</button>`}
  <//>`;
}

/** Follow-up questions are optional, so a failure to load them is not shown. */
function FollowUps({ thread, onChoose }) {
  const { id, status, handoff } = thread.messages.at(-1) ?? {};
  const isDue = id === thread.lastSentId && status === "succeeded" && !handoff;
  useEffect(() => {
    if (!isDue || thread.followUps?.id === id) return;
    thread.followUps = { id, items: [] };
    fetchJson(apiPath`runs/${id}/suggestions`).then(
      ({ items }) => thread.update({ followUps: { id, items } }),
      () => {},
    );
  }, [thread, id, isDue]);
  return (
    isDue &&
    thread.followUps?.id === id &&
    html`<${Suggestions} queries=${thread.followUps.items} onChoose=${onChoose} />`
  );
}

export function Footer({ message, thread }) {
  const { id, status, answer, rating, query } = message;
  const rater = useAction(async (chosen) => {
    const given = { rating: chosen === rating ? null : chosen };
    await request(apiPath`runs/${id}/rating`, { method: "PUT", json: given });
    thread.updateMessage(id, given);
  });
  const rate = (icon, label) =>
    html`<${IconButton}
      icon=${icon}
      label=${label}
      aria-pressed=${rating === icon}
      onClick=${() => rater.run(icon)}
    />`;
  if (status === "running") return null;
  if (status === "paused")
    return (
      !message.forms.length &&
      html`<footer>${t("Our team is looking at this. The answer will appear here.")}</footer>`
    );
  if (status === "failed") {
    const isLast = message === thread.messages.at(-1) && query && !message.files.length;
    const again = html`<button class="link" onClick=${() => thread.send(null, query)}>
      ${t("Try again")}
    </button>`;
    return html`<${Notice} action=${isLast && again}>${t("Sorry, that could not be answered.")}<//>`;
  }
  return html`
    <footer>
      ${status === "stopped" && html`<span>${t("Stopped")}</span>`}
      ${answer && html`${rate("like", t("Helpful"))}${rate("dislike", t("Not helpful"))}<${Copy} text=${() => answer} />`}
    </footer>
    <${Failure} error=${rater.error} />
  `;
}
