// Live trials: the usual settings beside the tried ones, each figure with its 95% interval.

import { duration, dateTime, money, number, percent } from "../format.js";
import { t } from "../language.js";
import { useData } from "../load.js";
import { html } from "../ui.js";
import { Empty, Facts, Waiting } from "../widgets.js";

const share = (value) => `${number(Math.round(value * 10) / 10)}%`;

export function Trials() {
  const found = useData("trials");
  if (!found.data) return html`<${Waiting} on=${found} />`;
  if (!found.data.items.length)
    return html`<${Empty} title=${t("No trial has run yet")}
      >${t("A [trial] table in the config gives a share of new conversations other settings.")}<//
    >`;
  return html`<div class="stack trials">
    ${found.data.items.map((trial) => html`<${Trial} key=${[trial.app, trial.name]} trial=${trial} />`)}
    <p class="muted">
      ${t("Ranges are 95% intervals. A difference is named only where the two do not overlap. Time and cost are of answered turns, without summaries written in the background.")}
    </p>
  </div>`;
}

function Trial({ trial }) {
  const arms = [trial.arms.control, trial.arms.trial];
  const plain = (label, name, show) =>
    html`<tr>
      <th scope="row">${label}</th>
      ${arms.map((arm) => html`<td>${arm[name] === null ? "–" : show(arm[name])}</td>`)}
      <td />
    </tr>`;
  const estimated = (label, name, show, moreIsBetter = false) =>
    html`<tr>
      <th scope="row">${label}</th>
      ${arms.map((arm) => html`<td><${Estimate} of=${arm[name]} show=${show} /></td>`)}
      <td><${Difference} usual=${arms[0][name]} tried=${arms[1][name]} moreIsBetter=${moreIsBetter} /></td>
    </tr>`;
  const state = trial.changes
    ? [t("{share} of new conversations", { share: percent(trial.share) }), trial.changes.join(", ")]
    : [t("Ended")];
  return html`<section class="card" aria-label=${trial.name}>
    <header>
      <h3>${trial.name}</h3>
      <${Facts} items=${[trial.app, ...state, `${dateTime(trial.began)} – ${dateTime(trial.last_turn)}`]} />
    </header>
    <table>
      <thead>
        <tr>
          <td />
          <th scope="col">${t("Usual settings")}</th>
          <th scope="col">${t("Tried settings")}</th>
          <th scope="col">${t("Difference")}</th>
        </tr>
      </thead>
      <tbody>
        ${plain(t("Conversations"), "conversations", number)} ${plain(t("Turns"), "turns", number)}
        ${estimated(t("Liked, of those rated"), "liked", share, true)}
        ${estimated(t("Turns with an error"), "errors", share)}
        ${estimated(t("Mean time"), "seconds", duration)}
        ${plain(t("95th percentile time"), "slow_seconds", duration)}
        ${
          trial.currency
            ? estimated(t("Cost of 1,000 turns"), "price", (price) => money(price * 1000, trial.currency))
            : plain(t("Tokens a turn, with no known price"), "tokens", (mean) => number(Math.round(mean.value)))
        }
      </tbody>
    </table>
  </section>`;
}

function Estimate({ of, show }) {
  if (!of) return "–";
  return html`${show(of.value)} ${of.low !== null && html`<small>${show(of.low)} – ${show(of.high)}</small>`}
  ${"total" in of && html`<small>${t("{count} of {total}", of)}</small>`}`;
}

function Difference({ usual, tried, moreIsBetter }) {
  const isKnown = [usual, tried].every((estimate) => estimate && estimate.low !== null);
  const sign = isKnown && (tried.low > usual.high) - (tried.high < usual.low);
  if (!sign) return html`<span class="muted">${t("Not clear yet")}</span>`;
  return sign > 0 === moreIsBetter
    ? html`<span class="gain">${t("Better")}</span>`
    : html`<span class="loss">${t("Worse")}</span>`;
}
