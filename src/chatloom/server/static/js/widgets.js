// Small parts that both pages use.

import { inChinese } from "./chinese-messages.js";
import { Icon } from "./icons.js";
import { language, t } from "./language.js";
import { linkWith } from "./route.js";
import { classes, html, useEffect, useLayoutEffect, useRef, useState } from "./ui.js";

export const Notice = ({ kind = "error", action, children }) => html`
  <div class="notice ${kind}" role=${kind === "error" ? "alert" : "note"}>
    <${Icon} name="alert" />
    <div>${children}</div>
    ${action}
  </div>
`;

/** The server writes in English. Chinese readers get a translation, with the original a click away. */
export const ServerNotice = ({ kind = "error", text }) =>
  html`<${Notice} kind=${kind}>
    ${
      language === "zh"
        ? html`${inChinese(text) ?? (kind === "error" ? t("Something went wrong.") : t("There is a warning."))}
            <details>
              <summary>${t("The original message")}</summary>
              <span lang="en">${text}</span>
            </details>`
        : text
    }
  <//>`;

export const Failure = ({ error }) =>
  error &&
  (error.fromServer
    ? html`<${ServerNotice} text=${error.message} />`
    : html`<${Notice}>${error.message}<//>`);

export const Empty = ({ title, children }) =>
  html`<div class="empty"><strong>${title}</strong>${children && html`<p>${children}</p>`}</div>`;

/** A spinner, or the error, while `useData` has no data. */
export const Waiting = ({ on }) =>
  html`<div class="waiting">
    ${on.error ? html`<${Failure} error=${on.error} />` : html`<i class="spinner" aria-label=${t("Loading")} role="status" />`}
  </div>`;

export const IconButton = ({ icon, label, ...rest }) =>
  html`<button type="button" class="button quiet square" title=${label} aria-label=${label} ...${rest}>
    <${Icon} name=${icon} />
  </button>`;

export const More = ({ action, children }) =>
  action &&
  html`<div class="more">
    <button class="button" disabled=${action.busy} onClick=${() => action.run()}>
      ${children ?? t("Show more")}
    </button>
    <${Failure} error=${action.error} />
  </div>`;

/** `text` is a function, so that a large value is only serialised on a click. */
export function Copy({ text, label }) {
  const [done, setDone] = useState(false);
  const copy = () => {
    // Unlike the Clipboard API, this also works on a private network without HTTPS.
    const fill = (event) => {
      event.clipboardData.setData("text/plain", text());
      event.preventDefault();
    };
    document.addEventListener("copy", fill, { once: true });
    setDone(document.execCommand("copy"));
    document.removeEventListener("copy", fill);
    setTimeout(setDone, 1500, false);
  };
  const icon = done ? "check" : "copy";
  return label
    ? html`<button class="link" onClick=${copy}><${Icon} name=${icon} />${label}</button>`
    : html`<${IconButton} icon=${icon} label=${t("Copy")} onClick=${copy} />`;
}

const statuses = () => ({
  succeeded: ["good", "check", t("Succeeded")],
  "partial-succeeded": ["warning", "alert", t("Failure handled")],
  exception: ["warning", "alert", t("Failure handled")],
  failed: ["error", "alert", t("Failed")],
  stopped: ["neutral", "stop", t("Stopped")],
  paused: ["info", "pause", t("Waiting for a person")],
  running: ["info", "play", t("Running")],
});

export function Status({ status, short }) {
  const [kind, icon, label] = statuses()[status];
  return short
    ? html`<span class="mark ${kind}" role="img" title=${label} aria-label=${label}
        ><${Icon} name=${icon}
      /></span>`
    : html`<span class="badge ${kind}"><${Icon} name=${icon} />${label}</span>`;
}

/** Links that set the URL's value `name` to one of the keys of `choices`. */
export const Tabs = ({ name, choices, chosen, kind = "tabs" }) =>
  html`<nav class=${kind}>
    ${Object.entries(choices).map(
      ([value, label]) =>
        html`<a href=${linkWith({ [name]: value })} aria-current=${value === chosen}>${label}</a>`,
    )}
  </nav>`;

export const Facts = ({ items }) =>
  html`<ul class="facts">
    ${items.filter(Boolean).map((item) => html`<li>${item}</li>`)}
  </ul>`;

/** Tall content starts folded. All of it is in the page, and one click away. */
export function Folded({ lines = 12, children }) {
  const box = useRef();
  const [open, setOpen] = useState(false);
  const [tall, setTall] = useState(false);
  useEffect(() => {
    const watcher = new ResizeObserver(([{ target }]) => setTall(target.offsetHeight > lines * 21 + 60));
    watcher.observe(box.current);
    return () => watcher.disconnect();
  }, []);
  return html`
    <div class=${classes(tall && !open && "folded")} style=${{ "--lines": lines }}>
      <div ref=${box}>${children}</div>
    </div>
    ${
      tall &&
      html`<button class="link" aria-expanded=${open} onClick=${() => setOpen(!open)}>
        ${open ? t("Show less") : t("Show all")}
      </button>`
    }
  `;
}

export function Dialog({ title, onClose, children }) {
  const dialog = useRef();
  useLayoutEffect(() => dialog.current.showModal(), []);
  const close = () => dialog.current.close();
  return html`
    <dialog
      ref=${dialog}
      aria-label=${title}
      onClose=${onClose}
      onClick=${(e) => e.target === dialog.current && close()}
    >
      <header>
        <h2>${title}</h2>
        <${IconButton} icon="close" label=${t("Close")} onClick=${close} />
      </header>
      <div class="dialog-body">${children}</div>
    </dialog>
  `;
}
