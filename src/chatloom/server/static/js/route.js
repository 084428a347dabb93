// The view lives in the URL: #/PAGE?NAME=VALUE&...

import { useEffect, useState } from "./ui.js";

const PAGES = ["chat", "inspect", "desk", "numbers"];

export function currentRoute() {
  const [, page, query] = location.hash.match(/^#\/(\w*)\??(.*)/) ?? [];
  return { ...Object.fromEntries(new URLSearchParams(query)), page: PAGES.includes(page) ? page : "chat" };
}

/** A query string without the empty values. */
export function queryOf(values) {
  const given = Object.entries(values).filter(([, value]) => value || value === 0);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export const linkTo = ({ page, ...values }) => `#/${page}${queryOf(values)}`;

/** A link to the present view with some values changed. */
export const linkWith = (changes) => linkTo({ ...currentRoute(), ...changes });

/** Change the view without a new entry in the history, as typing or dragging should. */
export const updateRoute = (changes) => location.replace(linkWith(changes));

export function useRoute() {
  const [route, setRoute] = useState(currentRoute);
  useEffect(() => {
    const follow = () => setRoute(currentRoute());
    follow();
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return route;
}

/** Arrow keys move within a long list of links, so that Tab can skip the list in one step. */
export function moveWithArrowKeys(event) {
  const { previousElementSibling: before, nextElementSibling: after } = event.target;
  const next = { ArrowUp: before, ArrowLeft: before, ArrowDown: after, ArrowRight: after }[event.key];
  if (!next?.href || event.altKey || event.metaKey) return;
  event.preventDefault();
  next.focus();
  location.replace(next.href);
}
