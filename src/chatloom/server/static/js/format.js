// Numbers and times, as the reader's language writes them.

import { language } from "./language.js";

export const number = (value) => value.toLocaleString(language);

export const percent = (share) => share.toLocaleString(language, { style: "percent" });

export const duration = (seconds) =>
  seconds < 1 ? `${seconds < 0.001 ? "<1" : Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;

export function money(amount, currency) {
  const digits = Math.abs(amount) < 1 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: 2 };
  return `${Number(amount).toLocaleString(language, digits)} ${currency}`;
}

export function dateTime(seconds) {
  const date = new Date(seconds * 1000);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  const time = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  return date.toLocaleString(language, { year, month: "short", day: "numeric", ...time });
}

export const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);

export const largest = (items, value) => items.reduce((most, item) => Math.max(most, value(item)), 0);

export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
