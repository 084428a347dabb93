// The frame around the operator's pages: the bar at the top, the session, the language and the theme.

import { request, SIGNED_OUT } from "./api.js";
import { Chat } from "./chat/page.js";
import { Inspector } from "./inspector/page.js";
import { language, setLanguage, t } from "./language.js";
import { useAction, useData } from "./load.js";
import { Login, SwitchedOff } from "./login.js";
import { linkTo, useRoute } from "./route.js";
import { Desk } from "./team/desk.js";
import { Numbers } from "./team/numbers.js";
import { html, render, useEffect, useLayoutEffect, useState } from "./ui.js";
import { Failure, IconButton, Waiting } from "./widgets.js";

function Frame() {
  const route = useRoute();
  const [version, setVersion] = useState(0);
  const refresh = () => setVersion((last) => last + 1);
  const session = useData("session", {}, version);
  const state = session.data?.state;
  const admitted = state === "open" || state === "signed-in";
  const signOut = useAction(() => request("session", { method: "DELETE" }).then(refresh));
  const pages = { chat: t("Chat"), inspect: t("Inspector"), desk: t("Hand-offs"), numbers: t("Numbers") };
  useEffect(() => addEventListener(SIGNED_OUT, refresh), []);
  useLayoutEffect(() => {
    document.title = `${pages[route.page]} · chatloom`;
  });
  const otherLanguage = language === "zh" ? "en" : "zh";
  const translate = () => {
    setLanguage(otherLanguage);
    refresh();
  };
  const pageLink = ([page, label]) =>
    html`<a href=${linkTo({ page })} aria-current=${page === route.page}>${label}</a>`;
  return html`
    <button class="skip button" onClick=${skipToMain}>${t("Skip to the content")}</button>
    <header class="top">
      <a class="brand" href="#/" aria-label="chatloom"
        ><img src="static/icon.svg" alt="" /><span>chatloom</span></a
      >
      ${admitted && html`<nav class="tabs">${Object.entries(pages).map(pageLink)}</nav>`}
      <button class="button quiet push" lang=${otherLanguage} onClick=${translate}>
        ${language === "zh" ? "English" : "中文"}
      </button>
      <${ThemeSwitch} />
      ${state === "signed-in" && html`<${IconButton} icon="leave" label=${t("Sign out")} onClick=${signOut.run} />`}
    </header>
    <${Failure} error=${signOut.error} />
    ${!state && html`<${Waiting} on=${session} />`} ${state === "off" && html`<${SwitchedOff} />`}
    ${state === "signed-out" && html`<${Login} onDone=${refresh} />`}
    ${admitted && html`<${Page} route=${route} />`}
  `;
}

function Page({ route }) {
  const apps = useData("apps");
  if (!apps.data) return html`<${Waiting} on=${apps} />`;
  const pages = { chat: Chat, inspect: Inspector, desk: Desk, numbers: Numbers };
  return html`<${pages[route.page]} route=${route} apps=${apps.data.items} />`;
}

function ThemeSwitch() {
  const [theme, setTheme] = useState(localStorage.theme);
  useLayoutEffect(() => void (document.documentElement.style.colorScheme = theme ?? ""), [theme]);
  const dark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  const flip = () => setTheme((localStorage.theme = dark ? "light" : "dark"));
  return html`<${IconButton}
    icon=${dark ? "sun" : "moon"}
    label=${dark ? t("Light theme") : t("Dark theme")}
    onClick=${flip}
  />`;
}

function skipToMain() {
  const main = document.querySelector("main");
  main.tabIndex = -1;
  main.focus();
}

render(html`<${Frame} />`, document.body);
