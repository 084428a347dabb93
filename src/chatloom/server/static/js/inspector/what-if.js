// The saved inputs of a call, compiled again under another budget, beside the faithful prompt.

import { apiPath } from "../api.js";
import { t } from "../language.js";
import { useData, useDebounced } from "../load.js";
import { updateRoute } from "../route.js";
import { classes, html, useEffect, useState } from "../ui.js";
import { Empty, Waiting } from "../widgets.js";
import { Replies } from "./call.js";
import { CallerSelect, chosenCaller } from "./callers.js";
import { BudgetBar, LeftOut, limitOf, Messages } from "./prompt.js";

const STEP = 10;
const DEFAULT_BUDGET = 600;

export function WhatIf({ route, run }) {
  const visit = chosenCaller(run, route);
  if (!visit) return html`<${Empty} title=${t("This run called no model")} />`;
  return html`<${Recompiled} key=${visit.index} route=${route} run=${run} visit=${visit} />`;
}

function Recompiled({ route, run, visit }) {
  const [recorded] = visit.calls;
  const usual = limitOf(recorded) || DEFAULT_BUDGET;
  const budget = route.budget === "auto" ? "auto" : Number(route.budget) || recorded.budget || usual;
  const path = apiPath`runs/${run.id}/nodes/${visit.index}/what-if`;
  const [faithful, compiled] = [useData(path), useData(path, { budget, in_full: true })];
  const scale = Math.max(limitOf({ budget }), compiled.data?.tokens ?? 0, faithful.data?.tokens ?? 0);
  const most = Math.ceil(Math.max(recorded.faithful_tokens * 1.2, usual * 2) / 100) * 100;
  const side = (title, { data: call, ...state }) => html`
    <div class=${classes("stack", state.stale && "stale")}>
      <section class="card" aria-label=${title}>
        <header><h3>${title}</h3></header>
        ${call ? html`<${BudgetBar} call=${call} scale=${scale} /><${Messages} call=${call} />` : html`<${Waiting} on=${state} />`}
      </section>
      ${call && html`<${LeftOut} call=${call} />`}
    </div>
  `;
  return html`
    <div class="toolbar">
      <${CallerSelect} run=${run} chosen=${visit} />
      <${Slider} budget=${budget} usual=${usual} most=${most} />
      <span class="muted"
        >${t("Compiled from the saved inputs. No model is called, and nothing is stored.")}</span
      >
    </div>
    <${Replies} key=${budget} run=${run} visit=${visit} replay=${{ call: 0, budget }} />
    <div class="pair">
      ${side(t("With this budget"), compiled)} ${side(t("Without the compiler"), faithful)}
    </div>
  `;
}

/** Under `auto` the slider keeps its last number. Moving it switches back to a fixed budget. */
function Slider({ budget, usual, most }) {
  const isAuto = budget === "auto";
  const [value, setValue] = useState(isAuto ? usual : budget);
  const apply = useDebounced((chosen) => updateRoute({ budget: chosen }), 120);
  useEffect(() => setValue((last) => (isAuto ? last : budget)), [budget]);
  const toggle = () => updateRoute({ budget: isAuto ? Math.round(value) || usual : "auto" });
  const move = ({ target }) => {
    setValue(target.value);
    if (target.valueAsNumber >= 1) apply(Math.round(target.valueAsNumber));
  };
  return html`<div class=${classes("slider", isAuto && "unused")}>
    <label for="budget">${t("Budget")}</label>
    <input id="budget" type="range" min=${STEP} max=${most} step=${STEP} value=${value} onInput=${move} />
    <input type="number" min="1" value=${value} onInput=${move} aria-label=${t("Budget in tokens")} />
    <label class="inline"><input type="checkbox" checked=${isAuto} onChange=${toggle} />${t("Auto")}</label>
  </div>`;
}
