// One turn of a chat: what was asked, the answer as it arrives, and any form that it waits for.

import { Answer } from "../answer.js";
import { dateTime } from "../format.js";
import { Icon } from "../icons.js";
import { t } from "../language.js";
import { useAction } from "../load.js";
import { Link, Markdown } from "../markdown.js";
import { classes, html, useRef, useState } from "../ui.js";
import { Value } from "../value.js";
import { Failure } from "../widgets.js";
import { defaultsOf, Fields, inputsAsSent } from "./fields.js";

const FIELD_IN_TEXT = /\{\{#\$output\.(\w+)#\}\}/;

const FileChip = ({ file }) => {
  const name = html`<${Icon} name="file" /><span>${file.filename}</span>`;
  return file.url
    ? html`<${Link} class="chip" href=${file.url}>${name}<//>`
    : html`<span class="chip">${name}</span>`;
};

export function Message({ message, thread, Footer }) {
  const { query, files, handoff } = message;
  if (handoff?.kind === "ended") return html`<p class="event">${t("The assistant is back")}</p>`;
  return html`
    ${
      (query || files.length > 0) &&
      html`<div class="asked" role="group" aria-label=${t("Query")}>
        ${files.length > 0 && html`<div class="chips">${files.map((file) => html`<${FileChip} file=${file} />`)}</div>`}
        ${query && html`<p class="verbatim">${query}</p>`}
      </div>`
    }
    ${!handoff && html`<${Reply} message=${message} thread=${thread} Footer=${Footer} />`}
    ${
      handoff?.kind === "reply" &&
      html`<article class="reply by-person">
        <header><${Icon} name="person" />${handoff.operator || t("Support team")}</header>
        <div class="answer"><${Markdown} text=${message.answer} /></div>
      </article>`
    }
  `;
}

export function Reply({ message, thread, Footer }) {
  const { answer, status, forms } = message;
  const isLive = status === "running";
  const outputs = thread.app.mode === "workflow" && !isLive ? Object.entries(message.outputs) : [];
  const isEmpty = status.endsWith("succeeded") && !answer.trim() && !outputs.length;
  return html`<article class="reply" aria-label=${thread.app.title}>
    ${outputs.map(([name, value]) => html`<${Output} name=${name} value=${value} />`)}
    ${!outputs.length && answer.trim() && html`<div class="answer"><${Answer} text=${answer} citations=${message.citations} foldSources=${Boolean(thread.app.visitor)} /></div>`}
    ${isEmpty && html`<p class="answer muted">${t("The reply was empty.")}</p>`}
    ${isLive && !answer.trim() && html`<div class="answer typing" role="img" aria-label=${t("Answering")}><i /><i /><i /></div>`}
    ${!isLive && forms.map((form) => html`<${Form} key=${form.token} form=${form} thread=${thread} />`)}
    <${Footer} message=${message} thread=${thread} />
  </article>`;
}

function Output({ name, value }) {
  const items = [value].flat();
  const areFiles = items.length > 0 && items.every((item) => item?.dify_model_identity);
  return html`<section class="card" aria-label=${name}>
    <header><h2>${name}</h2></header>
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

/** A field is placed where the form's text names it, or else at the end. */
function Form({ form, thread }) {
  const [values, setValues] = useState(() => defaultsOf(form.inputs));
  const latest = useRef(values); // an upload may end while the form is being sent
  const update = (name, change) =>
    setValues((latest.current = { ...latest.current, [name]: change(latest.current[name]) }));
  const submitting = useAction(async (action) =>
    thread.submit(form, action, await inputsAsSent(form.inputs, () => latest.current)),
  );
  const parts = form.content.split(FIELD_IN_TEXT);
  const placed = (field) => parts.findIndex((part, index) => index % 2 && part === field.variable);
  const fieldsAt = (index) =>
    html`<${Fields}
      app=${thread.app}
      fields=${form.inputs.filter((field) => placed(field) === index)}
      values=${values}
      update=${update}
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
      <h2>${form.title}</h2>
      <span class="muted push">${t("Open until {time}", { time: dateTime(form.expires_at) })}</span>
    </header>
    <div class="card-body stack">
      ${parts.map((part, index) => (index % 2 ? fieldsAt(index) : part.trim() && html`<${Markdown} text=${part} />`))}
      ${fieldsAt(-1)}
      <${Failure} error=${submitting.error} />
      <div class="actions">${form.actions.map(button)}</div>
    </div>
  </form>`;
}
