// Two turns side by side: what one's prompt had that the other's lacks, and how the variables differ.

import { diffArrays } from "../../vendor/diff/diff/array.js";
import { apiPath } from "../api.js";
import { asText, dateTime } from "../format.js";
import { t } from "../language.js";
import { useData } from "../load.js";
import { updateRoute } from "../route.js";
import { classes, html, useMemo } from "../ui.js";
import { Empty, Failure, Notice, Waiting } from "../widgets.js";
import { callerName, callersIn, CallerSelect, chosenCaller } from "./callers.js";
import { runName } from "./listing.js";
import { BudgetBar, limitOf, originNames, spansOf } from "./prompt.js";

const DIFF_MILLISECONDS = 500;
const SENTENCE_END = /\n|(?<=\D[.!?]) |(?<=[。！？])/;

const nameOf = (run) => (run.turn ? t("Turn {n}", { n: run.turn }) : dateTime(run.created_at));

export function Compare({ route, run, peers }) {
  const others = peers.filter((peer) => peer.id !== run.id);
  const otherId =
    route.with ?? (others.findLast((peer) => peer.created_at < run.created_at) ?? others[0])?.id;
  const other = useData(otherId && apiPath`runs/${otherId}`);
  const [otherVariables, ownVariables] = [otherId, run.id].map((id) =>
    useData(id && run.conversation_id && apiPath`runs/${id}/variables`),
  );
  if (!otherId) return html`<${Empty} title=${t("There is nothing to compare this with yet")} />`;
  const visit = chosenCaller(run, route);
  const names = other.data && [nameOf(other.data), nameOf(run)];
  return html`
    <div class="toolbar">
      <label class="inline">
        ${t("Compare with")}
        <select value=${otherId} onChange=${(event) => updateRoute({ with: event.target.value })}>
          ${others.map((peer) => html`<option value=${peer.id}>${nameOf(peer)}: ${peer.inputs ? runName(peer) : peer.query}</option>`)}
        </select>
      </label>
      ${visit && html`<${CallerSelect} run=${run} chosen=${visit} />`}
    </div>
    ${!other.data && html`<${Waiting} on=${other} />`}
    ${other.data && visit && html`<${Prompts} names=${names} visits=${[counterpart(other.data, visit), visit]} />`}
    <${Failure} error=${otherVariables.error ?? ownVariables.error} />
    ${
      other.data &&
      otherVariables.data &&
      ownVariables.data &&
      html`<${VariableChanges}
        title=${t("Conversation variables")}
        names=${names}
        before=${otherVariables.data.after}
        after=${ownVariables.data.after}
      />`
    }
    ${other.data && html`<${VariableChanges} title=${t("Inputs")} names=${names} before=${other.data.inputs} after=${run.inputs} />`}
    ${
      other.data &&
      !run.conversation_id &&
      html`<${VariableChanges}
        title=${t("Outputs")}
        names=${names}
        before=${other.data.outputs}
        after=${run.outputs}
      />`
    }
  `;
}

/** The same node in the other run, in the same round if it can be; failing that, its last model call. */
function counterpart(run, visit) {
  const same = callersIn(run).filter((other) => other.node_id === visit.node_id);
  return (
    same.find((other) => String(other.rounds) === String(visit.rounds)) ??
    same.at(-1) ??
    callersIn(run).at(-1)
  );
}

function Prompts({ names, visits }) {
  const [before, after] = visits.map((visit) => visit?.calls[0]);
  const areOtherNodes = visits[0] && visits[0].node_id !== visits[1].node_id;
  const rows = useMemo(() => aligned(promptLines(before), promptLines(after)), [before, after]);
  const scale = Math.max(
    ...[before, after].flatMap((call) => (call ? [call.tokens, limitOf(call), call.faithful_tokens] : [])),
  );
  const head = (call, index) =>
    html`<div>
      <h3>${names[index]}${call && ` · ${callerName(visits[index])}`}</h3>
      ${call ? html`<${BudgetBar} call=${call} scale=${scale} />` : html`<p class="card-body muted">${t("This run called no model")}</p>`}
    </div>`;
  return html`<section class="card" aria-label=${t("Prompts")}>
    ${areOtherNodes && html`<${Notice} kind="warning">${t("These took different branches, so the prompts are those of two different nodes.")}<//>`}
    <div class="sides">${[before, after].map(head)}</div>
    <${Rows} rows=${rows} />
  </section>`;
}

/** Renders nothing if neither side has a variable. */
export function VariableChanges({ title, names, before, after }) {
  const variables = Object.keys({ ...before, ...after });
  const lines = (values, name) => [
    { text: name, heading: true },
    ...(name in values ? asText(values[name]).split("\n") : []).map((text) => ({ text })),
  ];
  const rows = useMemo(
    () => variables.flatMap((name) => aligned(lines(before, name), lines(after, name))),
    [before, after],
  );
  return (
    variables.length > 0 &&
    html`<section class="card" aria-label=${title}>
      <header>
        <h3>${title}</h3>
        <span class="muted">${names.join(" → ")}</span>
      </header>
      <${Rows} rows=${rows} />
    </section>`
  );
}

/** The compiler keeps or drops sentences, so the diff is by sentence. A span's first shows its origin. */
function promptLines(call) {
  const sentences = ({ text, origin }) =>
    text
      .split(SENTENCE_END)
      .filter((sentence) => sentence.trim())
      .map((sentence, index) => ({ text: sentence, origin: !index && origin !== "template" && origin }));
  return (call?.messages ?? []).flatMap((message) => [
    { text: message.role, heading: true },
    ...spansOf(message).flatMap(sentences),
  ]);
}

/** Pairs of lines, `{ left, right, same }`, in which either side may be absent. */
function aligned(before, after) {
  const texts = (lines) => lines.map((line) => line.text);
  const changes = diffArrays(texts(before), texts(after), { timeout: DIFF_MILLISECONDS }) ?? [
    { removed: true, count: before.length },
    { added: true, count: after.length },
  ];
  const [left, right, rows] = [before.values(), after.values(), []];
  let unpaired = 0;
  for (const { added, removed, count } of changes) {
    for (let index = 0; index < count; index++) {
      if (added && unpaired) rows[rows.length - unpaired--].right = right.next().value;
      else
        rows.push({
          left: !added && left.next().value,
          right: !removed && right.next().value,
          same: !added && !removed,
        });
    }
    unpaired = removed ? count : 0;
  }
  return rows;
}

function Rows({ rows }) {
  const names = originNames();
  const cell = (line, tag, same) =>
    line
      ? html`<${same ? "span" : tag} class=${classes("line", line.heading && "role")}>
          <span>${line.text}</span
          >${line.origin && html`<small class="tag" data-origin=${line.origin}>${names[line.origin]}</small>`}
        <//>`
      : html`<span class="line absent" />`;
  return html`<div class="diff">
    ${rows.map(({ left, right, same }) => html`<div class=${classes(same && "same")}>${cell(left, "del", same)}${cell(right, "ins", same)}</div>`)}
  </div>`;
}
