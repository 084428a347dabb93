// Chooses among the visits of a run that called a model.

import { t } from "../language.js";
import { updateRoute } from "../route.js";
import { html } from "../ui.js";

export const callersIn = (run) => run.trace?.nodes.filter((visit) => visit.calls.length) ?? [];

export const chosenCaller = (run, route) =>
  callersIn(run).find((visit) => String(visit.index) === route.node) ?? callersIn(run).at(-1);

export const callerName = ({ title, node_id, rounds }) =>
  (title || node_id) + rounds.map(([, round]) => ` #${round + 1}`).join("");

export function CallerSelect({ run, chosen }) {
  const callers = callersIn(run);
  return (
    callers.length > 1 &&
    html`<select
      aria-label=${t("Node")}
      value=${chosen.index}
      onChange=${(event) => updateRoute({ node: event.target.value })}
    >
      ${callers.map((visit) => html`<option value=${visit.index}>${callerName(visit)}</option>`)}
    </select>`
  );
}
