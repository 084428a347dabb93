// A prompt with its explanation: the budget bar, the messages by origin, and what was left out.

import { apiPath } from "../api.js";
import { CallBill } from "../bill.js";
import { number, percent } from "../format.js";
import { Icon } from "../icons.js";
import { t } from "../language.js";
import { useData } from "../load.js";
import { classes, html, useMemo, useState } from "../ui.js";
import { Copy, Failure, Notice, ServerNotice } from "../widgets.js";

const MESSAGES_AT_EACH_END = 8;

export const originNames = () => ({
  template: t("Template"),
  query: t("Query"),
  evidence: t("New evidence"),
  carried: t("Carried evidence"),
  data: t("Tool data"),
  summary: t("Summary"),
  history: t("History"),
});

const reasons = () => ({
  budget: t("No room in the budget"),
  irrelevant: t("Not relevant"),
  duplicate: t("Duplicate"),
  "source-limit": t("Over its source's limit"),
  replaced: t("Replaced by a newer version"),
  expired: t("Expired"),
  denied: t("Denied field"),
});

/** The budget in tokens. `auto` has no number. */
export const limitOf = ({ budget }) => Number(budget) || 0;

/** `scale` is the number of tokens that fills the bar, so that two bars can be compared. */
export function BudgetBar({
  call,
  children,
  scale = Math.max(call.tokens, limitOf(call), call.faithful_tokens),
}) {
  const { tokens, faithful_tokens: faithful } = call;
  const budget = limitOf(call);
  const share = (count) => `${(100 * count) / scale}%`;
  const parts = Object.entries(originNames()).filter(([origin]) => call.origins[origin]);
  const change = { change: percent(Math.abs(1 - tokens / faithful)), faithful };
  const limit = { n: budget };
  const against = tokens > budget ? t("tokens, over the budget of {n}", limit) : t("of {n} tokens", limit);
  const layouts = {
    appended: t("tokens, laid out for the provider's cache"),
    compiled: t("tokens, compact"),
  };
  const unlimited = call.budget
    ? (layouts[call.mode] ?? t("tokens, with the auto budget"))
    : t("tokens, with no budget");
  return html`<div class="budget">
    <p>
      <strong>${number(tokens)}</strong>
      <span>${budget ? against : unlimited}</span>
      ${call.mode === "overflow" && html`<span class="badge warning">${t("Cut to the model's window")}</span>`}
      ${
        tokens !== faithful &&
        html`<span class="push muted">
          ${tokens < faithful ? t("{change} fewer than the {faithful} without the compiler", change) : t("{change} more than the {faithful} without the compiler", change)}
        </span>`
      }
    </p>
    <div class="bar" aria-hidden="true">
      <i class="faithful" style=${{ width: share(faithful) }} />
      ${parts.map(([origin, name]) => html`<i data-origin=${origin} title=${name} style=${{ width: share(call.origins[origin]) }} />`)}
      ${budget > 0 && html`<b title=${t("Budget")} style=${{ left: share(budget) }} />`}
    </div>
    <ul class="legend">
      ${parts.map(([origin, name]) => html`<li><i class="swatch" data-origin=${origin} />${name}<b>${number(call.origins[origin])}</b></li>`)}
      ${children && html`<li class="push">${children}</li>`}
    </ul>
    <${CallBill} call=${call} />
  </div>`;
}

export function Messages({ call }) {
  const [whole, setWhole] = useState(false);
  const all = call.messages.map((message, index) => html`<${Message} key=${index} message=${message} />`);
  const hidden = all.length - 2 * MESSAGES_AT_EACH_END;
  if (hidden > MESSAGES_AT_EACH_END && !whole) {
    const show = html`<li key="more" class="gap">
      <button class="link" onClick=${() => setWhole(true)}>
        ${t("Show {n} more messages", { n: hidden })}
      </button>
    </li>`;
    all.splice(MESSAGES_AT_EACH_END, hidden, show);
  }
  return html`<ol class="messages">
    ${all}
  </ol>`;
}

/** The server counts in code points, and JavaScript in UTF-16 units. */
export function spansOf({ text, spans }) {
  const points = Array.from(text);
  return spans.map((span) => ({ ...span, text: points.slice(span.start, span.end).join("") }));
}

function Message({ message }) {
  const spans = useMemo(() => spansOf(message), [message]);
  const names = originNames();
  const label = ({ origin, turn }) =>
    turn && origin !== "evidence" ? `${names[origin]} · ${t("turn {n}", { n: turn })}` : names[origin];
  const isBlock = (span) =>
    span && span.origin !== "template" && (spans.length === 1 || span.text.includes("\n"));
  const renderSpan = (span, index) => {
    if (span.origin !== "template") {
      return html`<mark
        class=${classes(isBlock(span) && "block")}
        data-origin=${span.origin}
        data-label=${label(span)}
        >${span.text}</mark
      >`;
    }
    const separatesBlocks = !span.text.trim() && isBlock(spans[index - 1]) && isBlock(spans[index + 1]);
    return separatesBlocks ? html`<span class="between">${span.text}</span>` : span.text;
  };
  return html`<li>
    <code class="role">${message.role}</code>
    <div>
      ${message.files.map((file) => html`<span class="chip"><${Icon} name="file" /><span>${file.name}</span></span>`)}
      <pre>${spans.map(renderSpan)}</pre>
      <${ToolCalls} calls=${message.tool_calls} />
    </div>
    <${Copy} text=${() => message.text} />
  </li>`;
}

export const ToolCalls = ({ calls = [] }) =>
  calls.map((call) => html`<pre class="tool-call"><b>${call.name}</b>(${call.arguments})</pre>`);

/** A record keeps only the start of what was left out. The rest is found by compiling the call again. */
export function LeftOut({ call, run, visit }) {
  const [names, why] = [originNames(), reasons()];
  const [open, setOpen] = useState(false);
  const again = useData(open && visit && apiPath`runs/${run.id}/nodes/${visit.index}/what-if`, {
    budget: call.budget,
    in_full: true,
  });
  const textsOf = ({ messages }) => JSON.stringify(messages.map((message) => message.text));
  const isSame = again.data && textsOf(again.data) === textsOf(call);
  const row = (piece) =>
    html`<li>
      <span class="tag" data-origin=${piece.origin}>${names[piece.origin]}</span>
      <p>
        <b>${piece.label || t("turn {n}", { n: piece.turn })}</b>
        ${
          open && piece.texts
            ? piece.texts.map((text) => html`<span class="sentence">${text}</span>`)
            : html`<span class="muted">${piece.preview.replace(/[\p{L}\p{N}]$/u, "$&…")}</span>`
        }
      </p>
      <span class="why"
        >${why[piece.reason]}<small>${t("{n} piece|{n} pieces", { n: piece.pieces })}</small></span
      >
    </li>`;
  return html`
    ${call.notes.map((note) => html`<${ServerNotice} kind="warning" text=${note} />`)}
    ${
      call.dropped.length > 0 &&
      html`<section class="card" aria-label=${t("Left out")}>
        <header>
          <h3>${t("Left out")}</h3>
          <span class="muted">${t("Nearest misses first")}</span>
          <button class="link push" aria-expanded=${open} onClick=${() => setOpen(!open)}>
            ${open ? t("Show less") : t("Show every sentence")}
          </button>
        </header>
        <${Failure} error=${again.error} />
        ${again.data && !isSame && html`<${Notice} kind="warning">${t("This request cannot be compiled again as it was, so only the start of each part is known.")}<//>`}
        <ul class="dropped">
          ${(isSame ? again.data : call).dropped.map(row)}
        </ul>
      </section>`
    }
  `;
}
