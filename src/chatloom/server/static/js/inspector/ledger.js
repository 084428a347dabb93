// The evidence ledger: which passage or tool result each turn met, sent or carried.

import { apiPath } from "../api.js";
import { t } from "../language.js";
import { useData } from "../load.js";
import { updateRoute, linkTo } from "../route.js";
import { classes, html, useState } from "../ui.js";
import { Value } from "../value.js";
import { Dialog, Empty, IconButton, Waiting } from "../widgets.js";

const TURNS_A_PAGE = 20;

const uses = () => ({ sent: t("Retrieved and sent"), carried: t("Carried"), retrieved: t("Retrieved") });

export function Ledger({ route, turns }) {
  const last = Math.min(Number(route.through) || Infinity, turns.length);
  const first = Math.max(1, last - TURNS_A_PAGE + 1);
  const ledger = useData(apiPath`conversations/${route.conversation}/ledger`, { first, last });
  const [opened, setOpened] = useState(null);
  const shown = turns.slice(first - 1, last);
  const names = uses();
  const head = (turn) =>
    html`<th scope="col">
      <a
        href=${linkTo({ page: "inspect", conversation: route.conversation, run: turn.id })}
        title=${turn.query}
        >${turn.turn}</a
      >
    </th>`;
  const cell = (use) =>
    html`<td>
      ${use && html`<i class="use ${use}" role="img" title=${names[use]} aria-label=${names[use]} />`}
    </td>`;
  const row = (entry) =>
    html`<tr>
      <th scope="row">
        <button onClick=${() => setOpened(entry)}>
          <b>${entry.title}</b><span>${preview(entry.body)}</span>
        </button>
      </th>
      ${shown.map((turn) => cell(entry.turns[turn.turn]))}
    </tr>`;
  return html`<section class="card">
    <header>
      <h3>${t("Evidence ledger")}</h3>
      ${
        turns.length > TURNS_A_PAGE &&
        html`<div class="actions">
          <${IconButton}
            icon="back"
            label=${t("Earlier turns")}
            disabled=${first === 1}
            onClick=${() => updateRoute({ through: Math.max(first - 1, TURNS_A_PAGE) })}
          />
          <span class="muted">${first}–${last}</span>
          <${IconButton}
            icon="forward"
            label=${t("Later turns")}
            disabled=${last === turns.length}
            onClick=${() => updateRoute({ through: last + TURNS_A_PAGE })}
          />
        </div>`
      }
      <ul class="legend push">
        ${Object.entries(names).map(([use, name]) => html`<li><i class="use ${use}" />${name}</li>`)}
      </ul>
    </header>
    ${
      !ledger.data
        ? html`<${Waiting} on=${ledger} />`
        : ledger.data.items.length
          ? html`<div class="scrolls">
              <table class=${classes("ledger", ledger.stale && "stale")}>
                <thead>
                  <tr>
                    <th scope="col">${t("Passage or result, by turn")}</th>
                    ${shown.map(head)}
                  </tr>
                </thead>
                <tbody>
                  ${ledger.data.items.map(row)}
                </tbody>
              </table>
            </div>`
          : html`<${Empty} title=${t("These turns met no passage and no tool result")} />`
    }
    ${opened && html`<${Dialog} title=${opened.title} onClose=${() => setOpened(null)}><${Value} value=${opened.body} /><//>`}
  </section>`;
}

const preview = (body) => (typeof body === "string" ? body : JSON.stringify(body)).slice(0, 200);
