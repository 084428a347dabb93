// An app in use: a conversation with its composer, or a workflow's form with its result.
// `Footer` is what a page shows under each reply.

import { asText } from "../format.js";
import { Icon } from "../icons.js";
import { t } from "../language.js";
import { useAction } from "../load.js";
import { Markdown } from "../markdown.js";
import { html, useLayoutEffect, useRef } from "../ui.js";
import { Failure, More, Waiting } from "../widgets.js";
import { Composer, pickerProps } from "./composer.js";
import { defaultsOf, Fields, isShown } from "./fields.js";
import { Message, Reply } from "./message.js";
import { FilePicker, listOf } from "./uploads.js";

const NEAR_THE_END = 80;

/** A text with each `{{input}}` filled in. A blank input also drops the space before it: "Hello!". */
function filled(text, values) {
  const shown = (value) =>
    typeof value === "object"
      ? listOf(value)
          .map((file) => file.filename)
          .join(", ")
      : asText(value ?? "");
  return text.replace(/( ?)\{\{(\w+)\}\}/g, (written, space, name) => {
    if (!Object.hasOwn(values, name)) return written;
    return shown(values[name]) && space + shown(values[name]);
  });
}

const About = ({ app }) =>
  html`<header class="about">
    ${app.icon && html`<span aria-hidden="true">${app.icon}</span>`}
    <h1>${app.title}</h1>
    ${app.description && html`<p class="muted">${app.description}</p>`}
  </header>`;

function Inputs({ thread }) {
  const values = () => ({ ...defaultsOf(thread.app.inputs), ...thread.inputs });
  const update = (name, change) =>
    thread.edit((draft) => ({ inputs: { ...draft.inputs, [name]: change(values()[name]) } }));
  return html`<${Fields}
    app=${thread.app}
    fields=${thread.app.inputs}
    values=${values()}
    update=${update}
  />`;
}

export const Suggestions = ({ queries, onChoose }) =>
  queries.length > 0 &&
  html`<div class="suggestions" role="group" aria-label=${t("Suggested questions")}>
    ${queries.map((query) => html`<button class="button" onClick=${() => onChoose(query)}>${query}</button>`)}
  </div>`;

const ConnectionStatus = ({ thread }) =>
  thread.isOffline
    ? html`<p class="event" role="status"><i class="spinner" />${t("Reconnecting…")}</p>`
    : html`<${Failure} error=${thread.error} />`;

/** Scrolls with a growing answer unless the reader has scrolled up. Loading earlier turns keeps the place. */
export function Transcript({ thread, Footer, before, children }) {
  const [scroller, fromEnd] = [useRef(), useRef(0)];
  const earlier = useAction(() => thread.loadEarlier());
  const keepPlace = () => {
    const box = scroller.current;
    if (box?.querySelector(".log > *")) box.scrollTop = box.scrollHeight - box.clientHeight - fromEnd.current;
  };
  const notePlace = ({ target }) => {
    const distance = target.scrollHeight - target.clientHeight - target.scrollTop;
    fromEnd.current = distance < NEAR_THE_END ? 0 : distance;
  };
  useLayoutEffect(() => void (fromEnd.current = 0), [thread, thread.isSending]);
  useLayoutEffect(keepPlace, [thread.messages[0]?.id]);
  useLayoutEffect(() => void (fromEnd.current || keepPlace()));
  useLayoutEffect(() => {
    // A phone's keyboard, an image or a late suggestion changes the size without a redraw.
    const watcher = new ResizeObserver(() => fromEnd.current || keepPlace());
    [scroller.current, scroller.current.firstElementChild].forEach((box) => watcher.observe(box));
    return () => watcher.disconnect();
  }, []);
  return html`<div class="transcript" ref=${scroller} onScroll=${notePlace}>
    <div class="column">
      ${before}
      <${More} action=${thread.earlier && earlier}>${t("Earlier turns")}<//>
      ${thread.loading && html`<${Waiting} on=${{}} />`}
      <div class="log" role="log" aria-label=${t("Conversation")} aria-busy=${Boolean(thread.live)}>
        ${thread.messages.map((message) => html`<${Message} key=${message.id} message=${message} thread=${thread} Footer=${Footer} />`)}
      </div>
      ${children}
      <${ConnectionStatus} thread=${thread} />
    </div>
  </div>`;
}

/** `after(send)` renders what follows the messages. `send` sends a suggested query. */
export function ChatView({ thread, onNew, Footer, after, children }) {
  const { app } = thread;
  const form = useRef();
  const send = (suggested) => {
    if (!form.current || form.current.checkValidity()) return thread.send(onNew, suggested);
    form.current.parentElement.open = true;
    form.current.reportValidity();
  };
  const fresh = !thread.id;
  const values = { ...defaultsOf(app.inputs), ...thread.inputs, ...app.known };
  const opening = filled(app.opening, values);
  const before = html`
    ${fresh && html`<${About} app=${app} />`}
    ${
      app.inputs.some(isShown) &&
      html`<details key=${thread.id} class="card inputs" open=${fresh}>
        <summary>${app.visitor ? t("Your details") : t("Inputs")}</summary>
        <form ref=${form} onSubmit=${(event) => event.preventDefault()}><${Inputs} thread=${thread} /></form>
      </details>`
    }
    ${opening && !thread.earlier && !thread.loading && html`<div class="answer"><${Markdown} text=${opening} /></div>`}
    ${fresh && html`<${Suggestions} queries=${app.suggestions.filter(Boolean).map((query) => filled(query, values).trim())} onChoose=${send} />`}
  `;
  return html`<main>
    <${Transcript} thread=${thread} Footer=${Footer} before=${before}>${after?.(send)}<//>
    <${Composer} thread=${thread} onSend=${() => send()}>${children}<//>
  </main>`;
}

export function WorkflowView({ thread, onNew, Footer }) {
  const { app, live } = thread;
  const submit = (event) => {
    event.preventDefault();
    if (!live) thread.send(onNew);
  };
  return html`<main>
    <div class="transcript">
      <div class="column">
        <${About} app=${app} />
        <form class="card inputs" onSubmit=${submit}>
          <${Inputs} thread=${thread} />
          ${app.uploads && html`<${FilePicker} ...${pickerProps(thread)} />`}
          <div class="actions">
            <button class="button primary" disabled=${thread.isSending || Boolean(live)}>
              <${Icon} name="play" />${t("Run")}
            </button>
            ${live && html`<button type="button" class="button" onClick=${() => thread.stop()}><${Icon} name="stop" />${t("Stop")}</button>`}
          </div>
        </form>
        <${Failure} error=${thread.refusal} />
        <div role="log" aria-busy=${Boolean(live)}>
          ${thread.messages.map((message) => html`<${Reply} key=${message.id} message=${message} thread=${thread} Footer=${Footer} />`)}
        </div>
        <${ConnectionStatus} thread=${thread} />
      </div>
    </div>
  </main>`;
}
