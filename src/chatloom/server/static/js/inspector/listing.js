// Conversations or workflow runs, newest first, with search and filters.

import { savingsOf } from "../bill.js";
import { asText, duration, dateTime, number, percent } from "../format.js";
import { Icon } from "../icons.js";
import { t } from "../language.js";
import { useDebounced, usePages } from "../load.js";
import { updateRoute, linkTo } from "../route.js";
import { classes, html, useEffect, useLayoutEffect, useRef, useState } from "../ui.js";
import { Empty, More, Status, Tabs, Waiting } from "../widgets.js";
import { Trials } from "./trials.js";

const DAY_SECONDS = 86_400;

/** The list as it was last seen, so that the way back from a conversation leads to the same place. */
let lastSeen = { route: {}, scrolled: 0 };

export const linkToList = (list) => linkTo(lastSeen.list === list ? lastSeen.route : { page: "inspect", list });

export function Listing({ route, apps }) {
  const lists = { conversations: t("Conversations"), runs: t("Workflow runs"), trials: t("Trials") };
  const onlyWorkflows = apps.length > 0 && !apps.some((app) => app.is_chat);
  const list = Object.hasOwn(lists, route.list) ? route.list : onlyWorkflows ? "runs" : "conversations";
  const tabs = html`<${Tabs} kind="segments" name="list" chosen=${list} choices=${lists} />`;
  if (list !== "trials") return html`<${FilteredList} route=${route} apps=${apps} list=${list} tabs=${tabs} />`;
  return html`<main class="listing">
    <div class="toolbar">${tabs}</div>
    <${Trials} />
  </main>`;
}

/** The start of a day in the reader's time zone. */
const secondsAt = (day) => Date.parse(`${day}T00:00`) / 1000 || null;

function FilteredList({ route, apps, list, tabs }) {
  const { app, search, failed, user, from, to } = route;
  const until = secondsAt(to) && secondsAt(to) + DAY_SECONDS;
  const filters = { app, search, failed, end_user: user, since: secondsAt(from), until };
  const found = usePages(list, filters, 0, { remember: true });
  const main = useRef();
  useLayoutEffect(() => {
    if (linkTo(route) !== linkTo(lastSeen.route)) lastSeen = { list, route, scrolled: 0 };
    if (found.data) main.current.scrollTop = lastSeen.scrolled;
  }, [linkTo(route), Boolean(found.data)]);
  const day = (name, label) =>
    html`<label class="inline">
      ${label}
      <input type="date" value=${route[name] ?? ""} onChange=${({ target }) => updateRoute({ [name]: target.value })} />
    </label>`;
  return html`<main class="listing" ref=${main} onScroll=${() => found.data && (lastSeen.scrolled = main.current.scrollTop)}>
    <div class="toolbar">
      ${tabs}
      <${Search} text=${search ?? ""} />
    </div>
    <div class="toolbar filters">
      <select
        aria-label=${t("App")}
        value=${app ?? ""}
        onChange=${(event) => updateRoute({ app: event.target.value })}
      >
        <option value="">${t("All apps")}</option>
        ${apps.map(({ name }) => html`<option value=${name}>${name}</option>`)}
      </select>
      <input
        type="text"
        aria-label=${t("User")}
        placeholder=${t("User")}
        defaultValue=${user ?? ""}
        key=${user}
        onChange=${({ target }) => updateRoute({ user: target.value.trim() })}
      />
      ${day("from", t("From"))} ${day("to", t("To"))}
      <label class="check">
        <input
          type="checkbox"
          checked=${Boolean(failed)}
          onChange=${() => updateRoute({ failed: failed ? null : 1 })}
        />
        ${t("Failures only")}
      </label>
    </div>
    ${
      !found.data
        ? html`<${Waiting} on=${found} />`
        : found.data.length
          ? html`<${Table} items=${found.data} stale=${found.stale} runs=${list === "runs"} />`
          : Object.values(filters).some(Boolean)
            ? html`<${Empty} title=${t("Nothing matches")}>${t("Try other words, or fewer filters.")}<//>`
            : html`<${Empty} title=${t("Nothing has run yet")}
                >${t("Whatever runs on the chat page, the API or the command line appears here.")}<//
              >`
    }
    <${More} action=${found.more} />
  </main>`;
}

function Search({ text }) {
  const [typed, setTyped] = useState(text);
  const search = useDebounced((words) => updateRoute({ search: words }), 250);
  useEffect(() => setTyped(text), [text]);
  const type = ({ target, isComposing }) => {
    setTyped(target.value);
    if (!isComposing) search(target.value);
  };
  const label = t("Search text, errors, users and ids");
  return html`<label class="search">
    <${Icon} name="search" />
    <input
      type="search"
      value=${typed}
      onInput=${type}
      oncompositionend=${type}
      placeholder=${label}
      aria-label=${label}
    />
  </label>`;
}

const Table = ({ items, stale, runs }) => html`
  <table class=${classes("rows", stale && "stale")}>
    <thead>
      <tr>
        <th>${runs ? t("Inputs") : t("Conversation")}</th>
        <th class="wide">${t("App")}</th>
        <th class="wide">${t("User")}</th>
        <th class="figure">${runs ? t("Time") : t("Turns")}</th>
        <th class="figure wide">${t("Prompt tokens")}</th>
        <th class="figure wide">${t("Saved")}</th>
        <th class="figure when">${runs ? t("Started") : t("Last turn")}</th>
      </tr>
    </thead>
    <tbody>
      ${items.map((item) => html`<${Row} key=${item.id} item=${item} isRun=${runs} />`)}
    </tbody>
  </table>
`;

export const runName = (run) =>
  run.query || Object.values(run.inputs).filter(Boolean).map(briefly).join(" · ") || run.id.slice(0, 8);

const briefly = (value) =>
  [value]
    .flat()
    .map((item) => item?.filename ?? asText(item))
    .join(", ")
    .slice(0, 200);

/** In money where that is known, since a longer prompt may be the cheaper one. */
function Saved({ item }) {
  const savings = savingsOf(item.bill);
  if (savings.length) return savings.map((saving) => html`<div>${saving}</div>`);
  const fewer = 1 - item.tokens / item.faithful_tokens;
  if (!fewer) return "–";
  const change = percent(Math.abs(fewer));
  return fewer > 0 ? t("{change} fewer tokens", { change }) : t("{change} more tokens", { change });
}

function Row({ item, isRun }) {
  const target = isRun ? { run: item.id } : { conversation: item.id, run: item.found_run };
  return html`<tr>
    <td>
      <div class="subject">
        <a href=${linkTo({ page: "inspect", ...target })}
          >${isRun ? runName(item) : item.name || t("Untitled")}</a
        >
        ${isRun && item.status !== "succeeded" && html`<${Status} status=${item.status} />`}
        ${item.failures > 0 && html`<span class="badge error"><${Icon} name="alert" />${t("{n} failed", { n: item.failures })}</span>`}
      </div>
      <small class="narrow">${item.app} · ${item.end_user}</small>
      ${item.match && html`<small class="match">${item.match[0]}<mark>${item.match[1]}</mark>${item.match[2]}</small>`}
    </td>
    <td class="wide">${item.app}</td>
    <td class="wide">${item.end_user}</td>
    <td class="figure">${isRun ? duration(item.elapsed) : number(item.turns)}</td>
    <td class="figure wide">${item.tokens ? number(item.tokens) : "–"}</td>
    <td class="figure wide"><${Saved} item=${item} /></td>
    <td class="figure when">${dateTime(isRun ? item.created_at : item.updated_at)}</td>
  </tr>`;
}
