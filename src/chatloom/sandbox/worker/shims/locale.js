// Dates in any time zone, and numbers, for a few locales. QuickJS would ignore the locale and the options;
// what is not covered here is refused, so that a date is never quietly wrong.
(() => {
  const LOCALES = {
    "en-US": {
      order: "month day year",
      joint: "/",
      gap: ", ",
      twelve: true,
      signs: { USD: "$", CNY: "CN¥", JPY: "¥" },
    },
    "en-GB": { order: "day month year", joint: "/", gap: ", ", padded: true },
    "en-CA": { order: "year month day", joint: "-", gap: ", ", padded: true, twelve: true },
    "zh-CN": {
      order: "year month day",
      joint: "/",
      gap: " ",
      hour: "时",
      signs: { USD: "US$", CNY: "¥", JPY: "JP¥" },
    },
    "ja-JP": { order: "year month day", joint: "/", gap: " ", hour: "時", signs: { USD: "$", JPY: "￥" } },
    "sv-SE": { order: "year month day", joint: "-", gap: " ", padded: true },
  };
  const WEEKDAYS = {
    "en-US": (day, long) =>
      "Sunday Monday Tuesday Wednesday Thursday Friday Saturday".split(" ")[day].slice(0, long ? 9 : 3),
    "zh-CN": (day, long) => (long ? "星期" : "周") + "日一二三四五六"[day],
    "ja-JP": (day, long) => "日月火水木金土"[day] + (long ? "曜日" : ""),
  };
  const MONTHS =
    "January February March April May June July August September October November December".split(" ");
  const CHINESE_MONTHS = "一 二 三 四 五 六 七 八 九 十 十一 十二".split(" ");
  const UNITS = { year: "年", month: "月", day: "日" };
  const DATE = ["year", "month", "day"];
  const TIME = ["hour", "minute", "second"];
  const refuse = (what) => {
    throw new RangeError(`JavaScript here cannot format with ${what}`);
  };
  const known = (given) => {
    const wanted = String([given].flat()[0] ?? "default")
      .toLowerCase()
      .replace("default", "en");
    const matches = (name) => name.toLowerCase() === wanted || name.slice(0, 2) === wanted;
    return Object.keys(LOCALES).find(matches) ?? refuse(`the locale ${given}`);
  };
  const isWord = (style) => style === "long" || style === "short";
  const twoDigits = (number) => String(number % 100).padStart(2, "0");

  function datePart(locale, fields, values) {
    const { order, joint, padded, hour: hasUnits } = LOCALES[locale];
    const names = order.split(" ").filter((name) => fields[name]);
    if (locale === "sv-SE" && names.length === 2) refuse(`part of a date in ${locale}`);
    const isPadded = (name) => fields[name] === "2-digit" || (padded && name !== "year" && names.length > 1);
    const show = (name) => (isPadded(name) ? twoDigits(values[name]) : values[name]);
    const weekday = fields.weekday ? WEEKDAYS[locale](values.weekday, fields.weekday === "long") : "";
    const numeric = names.map(show).join(joint);
    if (hasUnits) {
      const isChinese = locale === "zh-CN";
      if (isChinese && `${names}` === "month" && fields.month === "long")
        return `${CHINESE_MONTHS[values.month - 1]}月`;
      if (isChinese && `${names}` === "year,month" && isPadded("month"))
        return `${show("year")}年${values.month}月`;
      const isWorded = isWord(fields.month) || names.length === 1 || (isChinese && weekday && fields.year);
      const day = locale === "ja-JP" && names.length && fields.weekday === "short" ? `(${weekday})` : weekday;
      return (isWorded ? names.map((name) => show(name) + UNITS[name]).join("") : numeric) + day;
    }
    const month = MONTHS[values.month - 1].slice(0, fields.month === "long" ? 9 : 3);
    const worded =
      month +
      (fields.day ? ` ${show("day")}` : "") +
      (fields.year ? `${fields.day ? "," : ""} ${show("year")}` : "");
    return [weekday, isWord(fields.month) ? worded : numeric].filter(Boolean).join(", ");
  }

  function timePart(locale, fields, values, twelve) {
    const names = TIME.filter((name) => fields[name]);
    if (twelve && fields.hour && locale !== "en-US") refuse(`a 12-hour clock in ${locale}`);
    const { hour: unit } = LOCALES[locale];
    const isHourAlone = `${names}` === "hour";
    const isBare = fields.hour === "numeric" && (twelve || locale === "ja-JP" || (unit && isHourAlone));
    const hour = twelve ? values.hour % 12 || 12 : values.hour;
    const show = (name) =>
      name !== "hour"
        ? (names.length > 1 ? twoDigits : String)(values[name])
        : isBare
          ? hour
          : twoDigits(hour);
    const half = twelve && fields.hour ? (values.hour < 12 ? " AM" : " PM") : "";
    return names.map(show).join(":") + (isHourAlone ? (unit ?? "") : "") + half;
  }

  // `usual` holds the default fields, which are shown unless the options name a field in `enough`.
  function formatDate(date, given, { timeZone = "UTC", hour12, ...fields } = {}, usual, enough = usual) {
    if (isNaN(date)) return "Invalid Date";
    const locale = known(given);
    for (const [name, style] of Object.entries(fields)) {
      const isNumeric = [...DATE, ...TIME].includes(name) && ["numeric", "2-digit"].includes(style);
      const isNamed = ["month", "weekday"].includes(name) && isWord(style) && locale in WEEKDAYS;
      if (!(isNumeric || isNamed || style === undefined)) refuse(`${name}: ${style} in ${locale}`);
    }
    const isChosen = enough.some((name) => fields[name] || (name === "day" && fields.weekday));
    if (!isChosen) for (const name of usual) fields[name] = "numeric";
    const offset = __zoneOffset(timeZone, Number(date)) ?? refuse(`the time zone ${timeZone}`);
    const local = new Date(Number(date) + offset);
    const [year, month, day, hour, minute, second] = local.toISOString().split(/\D/).map(Number);
    const values = { year, month, day, hour, minute, second, weekday: local.getUTCDay() };
    const parts = [
      datePart(locale, fields, values),
      timePart(locale, fields, values, hour12 ?? LOCALES[locale].twelve),
    ];
    return parts
      .filter(Boolean)
      .join(locale === "en-US" && fields.month === "long" ? " at " : LOCALES[locale].gap);
  }

  function formatNumber(number, given, options = {}) {
    const {
      style = "decimal",
      currency,
      useGrouping = true,
      minimumFractionDigits,
      maximumFractionDigits,
      ...others
    } = options;
    const locale = known(given);
    if (locale === "sv-SE") refuse(`numbers in ${locale}`);
    for (const name in others) refuse(name);
    const places =
      { decimal: [0, 3], percent: [0, 0], currency: currency === "JPY" ? [0, 0] : [2, 2] }[style] ??
      refuse(style);
    const signs = { EUR: "€", GBP: "£", ...LOCALES[locale].signs };
    const sign = style === "currency" ? (signs[currency] ?? refuse(`${currency} in ${locale}`)) : "";
    const least = minimumFractionDigits ?? Math.min(places[0], maximumFractionDigits ?? Infinity);
    const most = maximumFractionDigits ?? Math.max(least, places[1]);
    if (!isFinite(number)) return String(number);
    // Rounds the decimal digits, as Node.js does: `toFixed` alone would round 1.005 down.
    const [digits, exponent] = Math.abs(number).toExponential().split("e");
    const shift = Number(exponent) + most + (style === "percent" ? 2 : 0);
    const [whole, fraction = ""] = (Math.round(`${digits}e${shift}`) / 10 ** most).toFixed(most).split(".");
    const decimals = fraction.replace(/0+$/, "").padEnd(least, "0");
    const text =
      (useGrouping ? whole.replace(/\B(?=(\d{3})+$)/g, ",") : whole) + (decimals && `.${decimals}`);
    return (number < 0 ? "-" : "") + sign + text + (style === "percent" ? "%" : "");
  }

  const methods = { toLocaleString: [...DATE, ...TIME], toLocaleDateString: DATE, toLocaleTimeString: TIME };
  for (const [name, usual] of Object.entries(methods)) {
    Date.prototype[name] = function (locale, options) {
      return formatDate(this, locale, options, usual);
    };
  }
  Number.prototype.toLocaleString = function (locale, options) {
    return formatNumber(Number(this), locale, options);
  };
  globalThis.Intl = {
    DateTimeFormat: function (locale, options) {
      return { format: (date = Date.now()) => formatDate(date, locale, options, DATE, [...DATE, ...TIME]) };
    },
    NumberFormat: function (locale, options) {
      return { format: (number) => formatNumber(Number(number), locale, options) };
    },
  };
})();
