// A run as it went: the graph, each visit in order, and the visit that is chosen.

import { apiPath } from "../api.js";
import { duration, money } from "../format.js";
import { Icon } from "../icons.js";
import { t } from "../language.js";
import { useData } from "../load.js";
import { moveWithArrowKeys, linkWith } from "../route.js";
import { html, useState } from "../ui.js";
import { ValueCard } from "../value.js";
import { Empty, Facts, ServerNotice, Status, Tabs } from "../widgets.js";
import { Call } from "./call.js";
import { Graph } from "./graph.js";
import { isMarker, NodeIcon } from "./node-types.js";

const STEPS_AT_A_TIME = 200;

export function Trace({ route, run }) {
  const visits = run.trace.nodes;
  const graph = useData(visits.some((visit) => visit.node_type !== "proxy") && apiPath`apps/${run.app}/graph`);
  if (!visits.length)
    return html`<${Empty} title=${t("No node ran")}
      >${t("The answer was preset, or the run was stopped at once.")}<//
    >`;
  const chosen =
    visits.find((visit) => String(visit.index) === route.node) ??
    visits.findLast((visit) => visit.status === "failed") ??
    visits.findLast((visit) => visit.calls.length) ??
    visits.at(-1);
  return html`
    ${graph.data && html`<${Graph} graph=${graph.data} visits=${visits} chosen=${chosen} />`}
    ${graph.error && html`<${ServerNotice} kind="warning" text=${graph.error.message} />`}
    <div class="trace">
      <${Steps} visits=${visits} chosen=${chosen} />
      <${Visit} key=${chosen.index} route=${route} run=${run} visit=${chosen} />
    </div>
  `;
}

function Steps({ visits, chosen }) {
  const [wanted, setWanted] = useState(STEPS_AT_A_TIME);
  const listed = visits.filter((visit) => !isMarker(visit.node_type));
  const start = Math.max(0, listed.indexOf(chosen) - wanted + STEPS_AT_A_TIME / 2);
  const shown = listed.slice(start, start + 2 * wanted);
  const began = visits[0].started_at;
  const span = visits.reduce((end, visit) => Math.max(end, visit.started_at + visit.elapsed), 0) - began || 1;
  const step = (visit) => html`
    <a
      key=${visit.index}
      href=${linkWith({ node: visit.index, call: null })}
      aria-current=${visit === chosen}
      tabindex=${visit === chosen ? 0 : -1}
      style=${{ "--depth": visit.rounds.length }}
    >
      <${NodeIcon} type=${visit.node_type} />
      <span class="said"
        >${visit.title || visit.node_id}${visit.rounds.length > 0 && html` <small>#${visit.rounds.at(-1)[1] + 1}</small>`}</span
      >
      ${visit.status !== "succeeded" && html`<${Status} short status=${visit.status} />`}
      <small>${duration(visit.elapsed)}</small>
      <span class="span">
        <i
          style=${{ marginLeft: `${(98 * (visit.started_at - began)) / span}%`, width: `${(98 * visit.elapsed) / span}%` }}
        />
      </span>
    </a>
  `;
  return html`<nav class="steps" aria-label=${t("Steps")} onKeyDown=${moveWithArrowKeys}>
    ${shown.map(step)}
    ${shown.length < listed.length && html`<button class="link" onClick=${() => setWanted(wanted * 4)}>${t("Show more")}</button>`}
  </nav>`;
}

function Visit({ route, run, visit }) {
  const { calls, usage } = visit;
  const part = calls.length && route.part !== "values" ? "request" : "values";
  const number = calls[route.call] ? Number(route.call) : 0;
  const numbered = Object.fromEntries(calls.map((_, index) => [index, t("Call {n}", { n: index + 1 })]));
  return html`<section class="stack visit" aria-label=${visit.title}>
    <header>
      <h2>${visit.title || visit.node_id}</h2>
      <${Facts}
        items=${[
          calls[0]?.model.name ?? visit.node_type,
          duration(visit.elapsed),
          usage && t("{in} in, {out} out", { in: usage.prompt_tokens, out: usage.completion_tokens }),
          Number(usage?.total_price) > 0 && money(usage.total_price, usage.currency),
          visit.handle && visit.handle !== "source" && html`<${Icon} name="branch" /> ${visit.handle}`,
        ]}
      />
      ${visit.status !== "succeeded" && html`<${Status} status=${visit.status} />`}
      ${
        calls.length > 0 &&
        html`<${Tabs}
          kind="segments push"
          name="part"
          chosen=${part}
          choices=${{ request: t("Request"), values: t("Inputs and outputs") }}
        />`
      }
    </header>
    ${visit.error && html`<${ServerNotice} text=${visit.error} />`}
    ${part === "request" && calls.length > 1 && html`<${Tabs} kind="segments" name="call" chosen=${String(number)} choices=${numbered} />`}
    ${
      part === "request"
        ? html`<${Call} key=${number} run=${run} visit=${visit} number=${number} />`
        : html`
            <${ValueCard} title=${t("Inputs")} value=${visit.inputs} />
            <${ValueCard} title=${t("Outputs")} value=${visit.outputs} />
            <${ValueCard} title=${t("Details")} value=${{ node_id: visit.node_id, ...visit.details }} />
          `
    }
  </section>`;
}
