// One turn or workflow run, and the views of it.

import { Answer } from "../answer.js";
import { apiPath } from "../api.js";
import { savingsOf } from "../bill.js";
import { duration, dateTime, money } from "../format.js";
import { t } from "../language.js";
import { useData } from "../load.js";
import { html } from "../ui.js";
import { ValueCard } from "../value.js";
import { Empty, Facts, Failure, Folded, ServerNotice, Status, Tabs } from "../widgets.js";
import { Compare, VariableChanges } from "./compare.js";
import { Trace } from "./trace.js";
import { WhatIf } from "./what-if.js";

export function Turn({ route, run, peers }) {
  const views = { trace: Trace, result: Result, "what-if": WhatIf, compare: Compare };
  const labels = { trace: t("Trace"), result: t("Result"), "what-if": t("What if"), compare: t("Compare") };
  const view = Object.hasOwn(views, route.view) ? route.view : "trace";
  const { total_tokens: tokens, total_price: price, currency } = run.usage;
  return html`<div class="stack">
    ${
      run.conversation_id &&
      html`<header class="exchange">
        <${Folded} lines=${3}><h2 class="verbatim">${run.query}</h2><//>
        ${
          view !== "result" &&
          run.answer &&
          html`<${Folded} lines=${3}
            ><${Answer} text=${run.answer} citations=${run.citations} listSources=${false}
          /><//>`
        }
      </header>`
    }
    ${run.error && html`<${ServerNotice} text=${run.error} />`}
    ${run.trace?.warnings.map((warning) => html`<${ServerNotice} kind="warning" text=${warning} />`)}
    <div class="view-bar">
      <${Tabs} name="view" choices=${labels} chosen=${view} />
      <${Facts}
        items=${[
          dateTime(run.created_at),
          run.version && t("Version {version}", { version: run.version }),
          run.trace && duration(run.elapsed),
          tokens > 0 && t("{n} tokens billed", { n: tokens }),
          Number(price) > 0 && money(price, currency),
          ...(run.bill?.prices ?? [])
            .filter((priced) => priced.summary_price)
            .map((priced) =>
              t("Summaries: {amount}", { amount: money(priced.summary_price, priced.currency) }),
            ),
          ...savingsOf(run.bill),
        ]}
      />
      <${Status} status=${run.status} />
    </div>
    ${
      run.trace || view === "result"
        ? html`<${views[view]} route=${route} run=${run} peers=${peers} />`
        : html`<${Empty} title=${t("This run has no trace")}
            >${t("It is still under way, or its process ended before it did.")}<//
          >`
    }
  </div>`;
}

function Result({ run }) {
  const variables = useData(run.conversation_id && apiPath`runs/${run.id}/variables`);
  const { id, conversation_id, end_user, usage } = run;
  return html`
    ${
      run.answer &&
      html`<section class="card">
        <header><h3>${t("Answer")}</h3></header>
        <div class="card-body"><${Answer} text=${run.answer} citations=${run.citations} /></div>
      </section>`
    }
    <div class="pair">
      <${ValueCard}
        title=${t("Inputs")}
        value=${{ ...run.inputs, ...(run.files.length && { "sys.files": run.files }) }}
      />
      <${ValueCard} title=${t("Outputs")} value=${run.outputs} />
    </div>
    <${Failure} error=${variables.error} />
    ${
      variables.data &&
      html`<${VariableChanges}
        title=${t("Conversation variables")}
        names=${[t("Before"), t("After")]}
        ...${variables.data}
      />`
    }
    <${ValueCard} title=${t("Details")} value=${{ run_id: id, conversation_id, user: end_user, usage }} />
  `;
}
