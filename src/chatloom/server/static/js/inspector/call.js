// One recorded call to a model: the request, the reply, and a replay on request.

import { apiPath, fetchJson } from "../api.js";
import { asText } from "../format.js";
import { Icon } from "../icons.js";
import { t } from "../language.js";
import { useAction } from "../load.js";
import { html } from "../ui.js";
import { ValueCard } from "../value.js";
import { Copy, Failure, Folded, Notice } from "../widgets.js";
import { BudgetBar, LeftOut, Messages, ToolCalls } from "./prompt.js";

export function Call({ run, visit, number }) {
  const call = visit.calls[number];
  const { messages, ...settings } = requestOf(call);
  return html`
    <section class="card" aria-label=${t("Request")}>
      <${BudgetBar} call=${call}>
        <${Copy} label=${t("Copy the request")} text=${() => asText({ ...settings, messages })} />
      <//>
      <${Messages} call=${call} />
    </section>
    <${Replies} run=${run} visit=${visit} replay=${{ call: number }} />
    <${LeftOut} call=${call} run=${run} visit=${visit} />
    <${ValueCard} title=${t("Parameters")} value=${settings} />
  `;
}

/** A call's request in the form of OpenAI's Chat Completions, which most tools read. */
function requestOf({ model, parameters, stop, tool_specs, require_tool, json_schema, messages }) {
  const asFunction = ({ id, ...rest }) => ({ id, type: "function", function: rest });
  return {
    model: model.name,
    ...parameters,
    ...(stop.length && { stop }),
    ...(tool_specs && { tools: tool_specs.map(asFunction) }),
    ...(require_tool && { tool_choice: "required" }),
    ...(json_schema && {
      response_format: { type: "json_schema", json_schema: { name: "output", schema: json_schema } },
    }),
    messages: messages.map(({ role, text, tool_calls, tool_call_id }) => ({
      role,
      content: text,
      tool_calls: tool_calls?.map(asFunction),
      tool_call_id,
    })),
  };
}

/** The recorded reply, and a replayed one on request. `replay` picks the call and the budget. */
export function Replies({ run, visit, replay }) {
  const again = useAction(async (edited) => {
    const json = { ...replay, edited };
    return { ...(await fetchJson(apiPath`runs/${run.id}/nodes/${visit.index}/replay`, { json })), edited };
  });
  const isOutdated = run.app_has_changed && !replay.budget;
  const reply = (label, { reply: text, tool_calls }) =>
    html`<li>
      <span class="role">${label}</span>
      <div>
        ${text === undefined ? html`<span class="muted">${t("The model gave no whole reply.")}</span>` : html`<${Folded} lines=${replay.budget ? 3 : 12}><pre>${text}</pre><//>`}
        <${ToolCalls} calls=${tool_calls} />
      </div>
    </li>`;
  const ask =
    replay.budget === "auto"
      ? t("Ask the model with the auto budget")
      : t("Ask the model with {n} tokens", { n: replay.budget });
  const button = (label, edited) =>
    html`<button
      class="button"
      disabled=${again.busy}
      onClick=${() => again.run(edited)}
      title=${t("Calls the model again. The record does not change.")}
    >
      ${again.busy ? html`<i class="spinner" />` : html`<${Icon} name="repeat" />`} ${label}
    </button>`;
  return html`<section class="card" aria-label=${t("Reply")}>
    <header>
      <h3>${t("Reply")}</h3>
      <div class="actions push">
        ${button(replay.budget ? ask : isOutdated ? t("Replay the old request") : t("Replay"), false)}
        ${isOutdated && replay.call === 0 && button(t("Replay with today's app"), true)}
      </div>
    </header>
    ${isOutdated && html`<${Notice} kind="warning">${t("This turn ran under another version of the app or its config.")}<//>`}
    <ol class="messages" aria-live="polite">
      ${reply(t("Recorded"), visit.calls[replay.call])} ${again.data && reply(again.data.edited ? t("Today's app") : t("Replayed"), again.data)}
    </ol>
    <${Failure} error=${again.error} />
  </section>`;
}
