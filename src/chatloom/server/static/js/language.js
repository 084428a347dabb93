// The interface is written in English; chinese.js translates each text.

import { CHINESE } from "./chinese.js";
import { forThisBrowser } from "./storage.js";

export let language;

/** Takes any language tag. */
export function speak(tag) {
  language = /^zh/i.test(tag) ? "zh" : "en";
  document.documentElement.lang = language === "zh" ? "zh-CN" : "en";
}

export const setLanguage = (chosen) => speak(forThisBrowser.set("language", chosen));

speak(forThisBrowser.get("language") ?? navigator.language);

/** `{name}` takes a value. In "one|many" the value `n` chooses. */
export function t(english, values = {}) {
  const forms = ((language === "zh" && CHINESE[english]) || english).split("|");
  const shown = (value) => (typeof value === "number" ? value.toLocaleString(language) : value);
  return forms.at(values.n === 1 ? 0 : -1).replace(/\{(\w+)\}/g, (_, name) => shown(values[name]));
}
