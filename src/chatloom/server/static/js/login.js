// The admin's login form, and the notice that no password is set.

import { request } from "./api.js";
import { t } from "./language.js";
import { useAction } from "./load.js";
import { html, useEffect, useRef } from "./ui.js";
import { Notice } from "./widgets.js";

export function Login({ onDone }) {
  const password = useRef();
  useEffect(() => password.current.focus(), []);
  const login = useAction(async () => {
    password.current.select();
    await request("session", { json: { password: password.current.value } });
    onDone();
  });
  const submit = (event) => {
    event.preventDefault();
    login.run();
  };
  const refusals = {
    403: t("That is not the password."),
    429: t("Too many attempts. Try again in a minute."),
  };
  return html`<main class="gate">
    <form class="card" onSubmit=${submit}>
      <h1>${t("Sign in")}</h1>
      <p class="muted">${t("These pages show every user's conversations, so they are for admins.")}</p>
      <label class="field">
        <span>${t("Admin password")}</span>
        <input ref=${password} type="password" autocomplete="current-password" required />
      </label>
      ${login.error && html`<${Notice}>${refusals[login.error.status] ?? login.error.message}<//>`}
      <button class="button primary">${t("Sign in")}</button>
    </form>
  </main>`;
}

export const SwitchedOff = () =>
  html`<main class="gate">
    <div class="card">
      <h1>${t("The pages are off")}</h1>
      <p class="muted">
        ${t("They show every user's conversations, so they need a password. Set one and start the server again:")}
      </p>
      <pre>export CHATLOOM_ADMIN_PASSWORD=…</pre>
      <p class="muted">${t("On your own machine, this needs none:")}</p>
      <pre>chatloom serve PATH --dev</pre>
    </div>
  </main>`;
