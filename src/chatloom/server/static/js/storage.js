// What the pages remember. A frame in another site's page may be refused storage, and then remembers nothing.

const store = (name) => ({
  get(key) {
    try {
      return JSON.parse(window[name].getItem(`chatloom:${key}`)) ?? undefined;
    } catch {
      return undefined;
    }
  },
  set(key, value) {
    try {
      if (value == null) window[name].removeItem(`chatloom:${key}`);
      else window[name].setItem(`chatloom:${key}`, JSON.stringify(value));
    } catch {
      // refused, or full
    }
    return value;
  },
});

export const tabStorage = store("sessionStorage");
export const browserStorage = store("localStorage");
