// How an app has done: totals, each day, each version, and the questions that need attention.

import { apiPath } from "../api.js";
import { duration, largest, dateTime, money, number, percent } from "../format.js";
import { language, t } from "../language.js";
import { useData } from "../load.js";
import { updateRoute, linkTo } from "../route.js";
import { classes, html } from "../ui.js";
import { Empty, Notice, Tabs, Waiting } from "../widgets.js";

const DAY = 86_400;

const count = (value) => (value ? number(value) : "–");
const seconds = (value) => (value == null ? "–" : duration(value));
const cost = (row) =>
  Object.entries(row.cost ?? {})
    .map(([currency, sum]) => money(sum, currency))
    .join(" + ") || "–";

const columns = () => ({
  conversations: [t("Conversations"), (row) => count(row.conversations)],
  answers: [t("Answers"), (row) => count(row.answers)],
  failures: [t("Failed"), (row) => count(row.failures)],
  likes: [t("Helpful"), (row) => count(row.likes)],
  dislikes: [t("Not helpful"), (row) => count(row.dislikes)],
  handoffs: [t("Hand-offs"), (row) => count(row.handoffs)],
  nothing_found: [t("Nothing found"), (row) => count(row.nothing_found)],
  median: [t("Median time"), (row) => seconds(row.median_seconds)],
  slow: [t("95% within"), (row) => seconds(row.p95_seconds)],
  tokens: [t("Tokens"), (row) => count(row.tokens)],
  cost: [t("Cost"), cost],
});

export function Numbers({ route, apps }) {
  const app = route.app ?? sessionStorage.app ?? apps[0]?.name;
  const days = route.days ?? "30";
  const loaded = useData(app && apiPath`apps/${app}/numbers`, {
    days,
    utc_offset: -60 * new Date().getTimezoneOffset(),
  });
  const spans = Object.fromEntries([7, 30, 90].map((n) => [n, t("{n} days", { n })]));
  if (!app) return html`<main><${Empty} title=${t("No app is being served")} /></main>`;
  return html`<main class="listing numbers">
    <div class="toolbar">
      <select aria-label=${t("App")} value=${app} onChange=${(event) => updateRoute({ app: event.target.value })}>
        ${apps.map(({ name }) => html`<option value=${name}>${name}</option>`)}
      </select>
      <${Tabs} kind="segments" name="days" chosen=${days} choices=${spans} />
    </div>
    ${
      !loaded.data
        ? html`<${Waiting} on=${loaded} />`
        : loaded.data.total
          ? html`<${Report} ...${loaded.data} stale=${loaded.stale} />`
          : html`<${Empty} title=${t("Nothing ran in this time")} />`
    }
  </main>`;
}

function Report({ total, days, versions, since, serving, stale, ...questions }) {
  const rated = total.likes + total.dislikes;
  const cards = [
    [
      t("Conversations"),
      number(total.conversations),
      `${t("{n} answer|{n} answers", { n: total.answers })} · ${t("{n} failed", { n: total.failures })}`,
    ],
    [
      t("Rated helpful"),
      rated ? percent(total.likes / rated) : "–",
      t("of {n} rating|of {n} ratings", { n: rated }),
    ],
    [t("Hand-offs"), number(total.handoffs)],
    [t("Median time"), seconds(total.median_seconds), `${t("95% within")} ${seconds(total.p95_seconds)}`],
    [t("Cost"), cost(total), t("{n} token|{n} tokens", { n: total.tokens })],
  ];
  const busiest = largest(days, (day) => day.answers ?? 0) || 1;
  const dayName = ({ day, answers = 0 }) => html`
    ${new Date((since + (day + 0.5) * DAY) * 1000).toLocaleDateString(language, { weekday: "short", month: "short", day: "numeric" })}
    <i class="share" style=${{ width: `${(100 * answers) / busiest}%` }} />
  `;
  const versionName = ({ version }) =>
    html`<code>${version || t("Not recorded")}</code>
      ${version === serving && html`<span class="badge good">${t("Serving")}</span>`}`;
  const { handoffs, ...ofVersions } = columns();
  return html`<div class=${classes("stack", stale && "stale")}>
    <dl class="totals">
      ${cards.map(
        ([name, value, note]) =>
          html`<div class="card">
            <dt>${name}</dt>
            <dd>${value}</dd>
            <dd class="muted">${note}</dd>
          </div>`,
      )}
    </dl>
    ${total.unpriced > 0 && html`<${Notice} kind="warning">${t("The cost leaves out {n} answer whose model has no known price.|The cost leaves out {n} answers whose model has no known price.", { n: total.unpriced })}<//>`}
    <div class="pair">
      <${Questions} title=${t("Questions for which nothing was found")} asked=${questions.nothing_found} />
      <${Questions} title=${t("Questions whose answer was not helpful")} asked=${questions.disliked} />
    </div>
    <${Table} title=${t("By version")} rows=${versions} name=${versionName} shown=${ofVersions} />
    <${Table} title=${t("By day")} rows=${days.toReversed()} name=${dayName} shown=${columns()} />
  </div>`;
}

const Table = ({ title, rows, name, shown }) => html`
  <section class="card scrolls" tabindex="0" aria-label=${title}>
    <table>
      <thead>
        <tr>
          <th scope="col">${title}</th>
          ${Object.values(shown).map(([label]) => html`<th scope="col">${label}</th>`)}
        </tr>
      </thead>
      <tbody>
        ${rows.map(
          (row) =>
            html`<tr>
              <th scope="row">${name(row)}</th>
              ${Object.values(shown).map(([, cell]) => html`<td>${cell(row)}</td>`)}
            </tr>`,
        )}
      </tbody>
    </table>
  </section>
`;

const Questions = ({ title, asked }) => html`
  <section class="card" aria-label=${title}>
    <header><h3>${title}</h3></header>
    <div class="questions">
      ${asked.map(
        ({ query, times, id, conversation_id: conversation, created_at: when }) =>
          html`<a href=${linkTo({ page: "inspect", conversation, run: id })} title=${query}>
            <span class="said">${query}</span>
            ${times > 1 && html`<span class="badge neutral">×${number(times)}</span>`}
            <small class="push">${dateTime(when)}</small>
          </a>`,
      )}
      ${!asked.length && html`<p class="muted">${t("Nothing")}</p>`}
    </div>
  </section>
`;
