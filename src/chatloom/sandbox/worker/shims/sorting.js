// `localeCompare`, by letter, then accent, then case. QuickJS's own compares code points.
(() => {
  const SIGNS = "\t\n\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$";
  const weight = (group, rank) => group + rank.toString(36).padStart(4, "0");
  const keys = new Map();

  function primary(token, isChinese) {
    if (/^\d/.test(token)) return weight(1, token.replace(/^0+/, "").length) + token.replace(/^0+/, "");
    const point = token.codePointAt(0);
    if (isChinese && /\p{Script=Han}/u.test(token)) return weight(2, __pinyinRank(point));
    return /\p{L}/u.test(token)
      ? weight(3, point)
      : weight(0, SIGNS.includes(token) ? SIGNS.indexOf(token) : 128 + point);
  }

  function keyOf(text, isChinese, numeric) {
    const name = `${+isChinese}${+numeric}${text}`;
    if (!keys.has(name)) {
      const spelt = text.normalize("NFKD");
      const bare = spelt.replace(/\p{M}/gu, "");
      const tokens = bare.toLowerCase().match(numeric ? /\d+|[^]/gu : /[^]/gu) ?? [];
      keys.set(name, [
        tokens.map((token) => primary(token, isChinese)).join(""),
        spelt.replace(numeric ? /\d+|\P{M}/gu : /\P{M}/gu, " "),
        bare.replace(/\P{L}/gu, "").replace(/[^]/gu, (letter) => +(letter !== letter.toLowerCase())),
      ]);
    }
    return keys.get(name);
  }

  function compare(left, right, locale = "", { numeric = false, sensitivity } = {}) {
    const [a, b] = [left, right].map((text) => keyOf(String(text), /^zh/i.test(locale), Boolean(numeric)));
    const levels = { base: [0], accent: [0, 1], case: [0, 2] }[sensitivity] ?? [0, 1, 2];
    const level = levels.find((level) => a[level] !== b[level]);
    return level === undefined ? 0 : a[level] < b[level] ? -1 : 1;
  }

  String.prototype.localeCompare = function (other, locale, options) {
    return compare(this, other, locale, options);
  };
  Intl.Collator = function (locale, options) {
    return { compare: (left, right) => compare(left, right, locale, options) };
  };
})();
