// Calls main, and stands in for the parts of Node.js that need no input or output.
(() => {
  const { parse, stringify } = JSON;
  const ignore = () => {};
  globalThis.console = new Proxy({}, { get: () => ignore });
  globalThis.global = globalThis;

  globalThis.structuredClone = function clone(value, seen) {
    if (typeof value !== "object" || value === null) return value;
    if (!(seen instanceof Map)) seen = new Map();
    if (seen.has(value)) return seen.get(value);
    if (value instanceof Date || value instanceof RegExp) return new value.constructor(value);
    if (value instanceof Map || value instanceof Set) return new value.constructor(clone([...value], seen));
    if (ArrayBuffer.isView(value)) return value.map((item) => item);
    const copy = Array.isArray(value) ? [] : {};
    seen.set(value, copy);
    for (const [key, item] of Object.entries(value)) copy[key] = clone(item, seen);
    return copy;
  };

  const { getRandomValues } = crypto;
  // The engine's generator was seeded before the fork, so it would give every call the same numbers.
  const pool = new Uint32Array(512);
  let left = 0;
  Math.random = () => {
    if (!left) left = getRandomValues(pool).length;
    return ((pool[--left] >>> 5) * 2 ** 26 + (pool[--left] >>> 6)) / 2 ** 53;
  };

  const timers = new Map();
  let lastTimer = 0;
  globalThis.setTimeout = (action, delay, ...given) => {
    timers.set(++lastTimer, { due: Date.now() + (Number(delay) || 0), run: () => action(...given) });
    return lastTimer;
  };
  globalThis.clearTimeout = (id) => void timers.delete(id);

  let outcome = () => null;
  globalThis.__runtime = {
    start(inputs) {
      if (typeof main !== "function") return false;
      new Promise((resolve) => resolve(main(parse(inputs)))).then(
        (value) => (outcome = () => stringify(value) ?? "null"),
        (error) =>
          (outcome = () => {
            throw error?.constructor === Object ? stringify(error) : error;
          }),
      );
      return true;
    },
    outcome: () => outcome(),
    // `RegExp.$1` and the like. This slows every regular expression, so it is only for code that reads them.
    keepMatches() {
      const { exec } = RegExp.prototype;
      let last = [];
      RegExp.prototype.exec = function (text) {
        const match = exec.call(this, text);
        last = match ? [...match] : last;
        return match;
      };
      for (let group = 1; group <= 9; group++)
        Object.defineProperty(RegExp, `$${group}`, { get: () => last[group] ?? "" });
    },
    nextTimer() {
      if (!timers.size) return false;
      const [id, timer] = [...timers].reduce((first, other) => (other[1].due < first[1].due ? other : first));
      timers.delete(id);
      __sleep(Math.max(0, timer.due - Date.now()) / 1000);
      timer.run();
      return true;
    },
  };
})();
