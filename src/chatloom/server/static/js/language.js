// The interface is written in English; chinese.js translates each text.

import { CHINESE } from "./chinese.js";
import { browserStorage } from "./storage.js";

export let language;

/** Takes any language tag. All but Chinese get English. */
export function applyLanguage(tag) {
  language = /^zh/i.test(tag) ? "zh" : "en";
  document.documentElement.lang = language === "zh" ? "zh-CN" : "en";
}

export const setLanguage = (chosen) => applyLanguage(browserStorage.set("language", chosen));

applyLanguage(browserStorage.get("language") ?? navigator.language);

/** Translates a text and fills in each `{name}`. In "singular|plural", the value `n` picks the form. */
export function t(english, values = {}) {
  const forms = ((language === "zh" && CHINESE[english]) || english).split("|");
  const shown = (value) => (typeof value === "number" ? value.toLocaleString(language) : value);
  return forms.at(values.n === 1 ? 0 : -1).replace(/\{(\w+)\}/g, (_, name) => shown(values[name]));
}
