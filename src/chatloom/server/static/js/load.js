// Hooks that fetch what a view shows.

import { fetchJson } from "./api.js";
import { useEffect, useRef, useState } from "./ui.js";

/** `data` is absent until `path` has loaded. When only `query` changes, the old data stays, as `stale`. */
export function useData(path, query = {}, version = 0) {
  const key = JSON.stringify([path, query, version]);
  const [answer, setAnswer] = useState({});
  useEffect(() => {
    if (!path) return;
    const abort = new AbortController();
    fetchJson(path, { query, signal: abort.signal }).then(
      (data) => setAnswer({ path, key, data }),
      (error) => abort.signal.aborted || setAnswer({ path, key, error }),
    );
    return () => abort.abort();
  }, [key]);
  return answer.path === path ? { ...answer, stale: answer.key !== key } : {};
}

let remembered = {};

/**
 * A list that comes a page at a time. `more` is the action that loads the next page, if any.
 * With `remember`, the later pages outlive the view, and follow a fresh first page when it is shown again.
 */
export function usePages(path, query = {}, version = 0, { remember = false } = {}) {
  const first = useData(path, query, version);
  const [later, setLater] = useState(remember ? remembered : {});
  const whole = later.key === first.key && later.data && first.data ? joined(first.data, later.data) : first.data;
  const more = useAction(async () => {
    const page = await fetchJson(path, { query: { ...query, before: whole.next } });
    const loaded = { key: first.key, data: joined(whole, page) };
    if (remember) remembered = loaded;
    setLater(loaded);
  });
  return { ...first, data: whole?.items, more: whole?.next && more };
}

function joined(head, tail) {
  const known = new Set(head.items.map((item) => item.id));
  return { items: [...head.items, ...tail.items.filter((item) => !known.has(item.id))], next: tail.next };
}

/** The state of async work that a click starts. `run` ignores clicks while the work is `busy`. */
export function useAction(work) {
  const [state, setState] = useState({});
  const run = async (...given) => {
    if (state.busy) return;
    setState({ busy: true });
    try {
      const data = await work(...given);
      setState({ data });
      return data;
    } catch (error) {
      setState({ error });
    }
  };
  return { ...state, run };
}

/** Calls `act` once no call has come for `milliseconds`. */
export function useDebounced(act, milliseconds) {
  const timer = useRef();
  useEffect(() => () => clearTimeout(timer.current), []);
  return (...given) => {
    clearTimeout(timer.current);
    timer.current = setTimeout(act, milliseconds, ...given);
  };
}
