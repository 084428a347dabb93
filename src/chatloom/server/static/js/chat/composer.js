// Where a message is written.

import { Icon } from "../icons.js";
import { t } from "../language.js";
import { html, useEffect, useRef } from "../ui.js";
import { Failure, Notice } from "../widgets.js";
import { attach, Attached, PickButton } from "./uploads.js";

/** What a file picker needs in order to fill a thread's draft. */
export const pickerProps = (thread) => ({
  app: thread.app,
  rules: thread.app.uploads,
  label: t("Attach files"),
  files: thread.draft.files,
  update: (change) => thread.edit((draft) => ({ files: change(draft.files) })),
});

export function Composer({ thread, onSend, children }) {
  const box = useRef();
  const { app, draft, live } = thread;
  const picker = pickerProps(thread);
  const focus = () => matchMedia("(pointer: fine)").matches && box.current.focus();
  // A frame must not take the focus from the page around it.
  useEffect(() => void ((window === top || document.hasFocus()) && focus()), [thread]);
  const limit = app.most_characters ?? Infinity;
  const isTooLong = draft.text.length > limit && [...draft.text].length > limit;
  const hasContent = draft.text.trim() || draft.files.some((file) => !file.problem);
  const ready = hasContent && !live && !thread.loading && !thread.isSending && !isTooLong;

  const submit = (event) => {
    event.preventDefault();
    if (!ready) return;
    focus();
    onSend();
  };
  const onKeyDown = (event) => {
    const isComposing = event.isComposing || event.keyCode === 229; // Safari sets only keyCode
    if (isComposing) return event.stopPropagation();
    if (event.key === "Enter" && !event.shiftKey) submit(event);
    if (event.key === "Escape" && live) {
      event.stopPropagation();
      thread.stop();
    }
  };
  const onPaste = (event) => {
    const { files, types } = event.clipboardData;
    if (!app.uploads || !files.length || types.includes("text/plain")) return;
    event.preventDefault();
    attach([...files], picker);
  };
  const [label, icon, button] = live
    ? [
        t("Stop"),
        "stop",
        { type: "button", class: "button square send", onClick: () => (focus(), thread.stop()) },
      ]
    : [t("Send"), "send", { class: "button primary square send", disabled: !ready }];
  return html`<div class="column compose">
    ${isTooLong ? html`<${Notice}>${t("The message is too long. The limit is {n} characters.", { n: limit })}<//>` : html`<${Failure} error=${thread.refusal} />`}
    <form class="composer" onSubmit=${submit}>
      <${Attached} ...${picker} />
      <textarea
        ref=${box}
        rows=${Math.min(draft.text.split("\n").length, 6)}
        value=${draft.text}
        enterkeyhint="send"
        aria-label=${t("Message")}
        placeholder=${t("Write a message")}
        onInput=${({ target }) => thread.edit(() => ({ text: target.value }))}
        onKeyDown=${onKeyDown}
        onPaste=${onPaste}
      />
      ${app.uploads && html`<${PickButton} compact ...${picker} />`}
      <button key=${icon} aria-label=${label} title=${label} ...${button}><${Icon} name=${icon} /></button>
    </form>
    ${children}
  </div>`;
}
