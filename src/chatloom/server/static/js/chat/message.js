// One turn on the chat page: what was asked, the answer as it arrives, and any form that it waits for.

import { Answer } from "../answer.js";
import { savingsOf } from "../bill.js";
import { moment } from "../format.js";
import { Icon } from "../icons.js";
import { t } from "../language.js";
import { useAction } from "../load.js";
import { Link, Markdown } from "../markdown.js";
import { linkTo } from "../route.js";
import { classes, html, useState } from "../ui.js";
import { Value } from "../value.js";
import { Copy, Facts, Failure, Notice, Status } from "../widgets.js";
import { defaultsOf, Fields } from "./fields.js";

const FIELD_IN_TEXT = /\{\{#\$output\.(\w+)#\}\}/;

const FileChip = ({ file }) => {
  const name = html`<${Icon} name="file" /><span>${file.filename}</span>`;
  return file.url
    ? html`<${Link} class="chip" href=${file.url}>${name}<//>`
    : html`<span class="chip">${name}</span>`;
};

export const Message = ({ message, thread }) => html`
  <div class="asked">
    ${message.files.length > 0 && html`<div class="chips">${message.files.map((file) => html`<${FileChip} file=${file} />`)}</div>`}
    ${message.query && html`<p class="verbatim">${message.query}</p>`}
  </div>
  <${Reply} message=${message} thread=${thread} />
`;

export function Reply({ message, thread }) {
  const { id, answer, status, tokens, faithful_tokens: faithful } = message;
  const outputs =
    thread.app.mode === "workflow" && status !== "running" ? Object.entries(message.outputs) : [];
  const counts = { tokens, faithful };
  return html`<article class="reply">
    ${outputs.length ? outputs.map(([name, value]) => html`<${Output} name=${name} value=${value} />`) : html`<${Answer} text=${answer} citations=${message.citations} />`}
    ${message.forms.map((form) => html`<${Form} key=${form.token} form=${form} message=${message} thread=${thread} />`)}
    ${message.error && html`<${Notice}>${message.error}<//>`}
    <footer>
      ${
        thread.live === message
          ? html`<i class="spinner" /><span>${message.step}</span>`
          : html`
              ${!["succeeded", "failed", "paused"].includes(status) && html`<${Status} status=${status} />`}
              <${Facts}
                items=${[
                  html`<a href=${linkTo({ page: "inspect", conversation: message.conversation_id, run: id })}
                    >${t("Inspect")}</a
                  >`,
                  tokens > 0 &&
                    (tokens === faithful
                      ? t("{tokens} prompt tokens", counts)
                      : t("{tokens} prompt tokens, against {faithful} without the compiler", counts)),
                  message.bill?.cached_tokens > 0 && t("{n} cached", { n: message.bill.cached_tokens }),
                  ...savingsOf(message.bill),
                ]}
              />
              ${answer && html`<${Copy} text=${() => answer} />`}
            `
      }
    </footer>
  </article>`;
}

function Output({ name, value }) {
  const items = [value].flat();
  const areFiles = items.length > 0 && items.every((item) => item?.dify_model_identity);
  return html`<section class="card" aria-label=${name}>
    <header><h3>${name}</h3></header>
    <div class="card-body">
      ${
        areFiles
          ? html`<div class="chips">${items.map((file) => html`<${FileChip} file=${file} />`)}</div>`
          : typeof value === "string"
            ? html`<${Answer} text=${value} />`
            : html`<${Value} value=${value} />`
      }
    </div>
  </section>`;
}

/** A field stands where the form's text names it, or else at the end. */
function Form({ form, message, thread }) {
  const [values, setValues] = useState(() => defaultsOf(form.inputs));
  const submitting = useAction((action) => thread.submit(message, form, action, values));
  const parts = form.content.split(FIELD_IN_TEXT);
  const placed = (field) => parts.findIndex((part, index) => index % 2 && part === field.variable);
  const fieldsAt = (index) =>
    html`<${Fields}
      app=${thread.app}
      fields=${form.inputs.filter((field) => placed(field) === index)}
      values=${values}
      onChange=${setValues}
    />`;
  const button = ({ id, title, button_style: style }) => html`
    <button
      type="button"
      class=${classes("button", style === "primary" && style)}
      disabled=${submitting.busy || Boolean(thread.live)}
      onClick=${({ currentTarget }) => currentTarget.form.reportValidity() && submitting.run(id)}
    >
      ${title || id}
    </button>
  `;
  return html`<form class="card" aria-label=${form.title} onSubmit=${(event) => event.preventDefault()}>
    <header>
      <${Icon} name="person" />
      <h3>${form.title}</h3>
      <span class="muted push">${t("Open until {time}", { time: moment(form.expires_at) })}</span>
    </header>
    <div class="card-body stack">
      ${parts.map((part, index) => (index % 2 ? fieldsAt(index) : part.trim() && html`<${Markdown} text=${part} />`))}
      ${fieldsAt(-1)}
      <${Failure} error=${submitting.error} />
      <div class="actions">${form.actions.map(button)}</div>
    </div>
  </form>`;
}
