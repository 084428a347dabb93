// A conversation over time: what the compiler saved, and the tokens of each turn.

import { gainOrLoss } from "../bill.js";
import { largest, money, number, percent, sum } from "../format.js";
import { t } from "../language.js";
import { linkTo } from "../route.js";
import { classes, html, useState } from "../ui.js";
import { Ledger } from "./ledger.js";

const MAX_LABELS = 12;

export function Overview({ route, conversation, turns }) {
  const ended = turns.filter((turn) => turn.turn);
  return html`<div class="stack">
    <${Totals} bill=${conversation.bill} turns=${turns} />
    ${ended.length > 0 && html`<${Plot} conversation=${conversation.id} turns=${ended} />`}
    <${Ledger} route=${route} turns=${ended} />
    ${
      conversation.summary &&
      html`<section class="card">
        <header><h3>${t("Summary through turn {n}", { n: conversation.summary_turn })}</h3></header>
        <p class="card-body verbatim">${conversation.summary}</p>
      </section>`
    }
  </div>`;
}

const figure = (label, value, note, tone) =>
  html`<div class="card">
    <dt>${label}</dt>
    <dd class=${tone}>${value}</dd>
    <dd class="muted">${note}</dd>
  </div>`;

const cachedShare = (bill) =>
  bill?.cached_tokens
    ? bill.cached_tokens / (bill.cached_tokens + bill.cache_write_tokens + bill.uncached_tokens)
    : 0;

function Totals({ bill, turns }) {
  const sent = sum(turns, (turn) => turn.tokens);
  const faithful = sum(turns, (turn) => turn.faithful_tokens);
  const each = (tokens) => t("{n} a turn", { n: Math.round(tokens / (turns.length || 1)) });
  const counts = { cached: bill.cached_tokens, uncached: bill.cache_write_tokens + bill.uncached_tokens };
  const change = figure(
    sent > faithful ? t("Tokens added") : t("Tokens saved"),
    percent(Math.abs(faithful - sent) / (faithful || 1)),
    t("{n} token|{n} tokens", { n: Math.abs(faithful - sent) }),
  );
  const cached = figure(
    t("Read from the cache"),
    percent(cachedShare(bill)),
    t("{cached} cached, {uncached} uncached", counts),
  );
  const summaries = t("{n} of them for summaries, replies included", { n: bill.summary_tokens });
  return html`<dl class="totals">
    ${figure(t("Prompt tokens sent"), number(sent + bill.summary_tokens), bill.summary_tokens ? summaries : each(sent))}
    ${figure(t("Without the compiler"), number(faithful), each(faithful))}
    ${bill.cached_tokens ? cached : change} ${costFigures(bill, turns)}
  </dl>`;
}

/** The saving or loss in each currency. */
function costFigures(bill, turns) {
  const cost = (saved, currency, note) =>
    figure(
      saved < 0 ? t("Loss") : t("Cost saved"),
      money(Math.abs(saved), currency),
      note,
      gainOrLoss(saved),
    );
  if (!bill.prices.length) {
    // A trace of version 1 has no bill, only its difference in tokens at the full price.
    const saved = sum(turns, (turn) => turn.saved_price);
    const currency = turns.find((turn) => turn.saved_price)?.currency;
    return saved
      ? cost(saved, currency, t("Estimated from tokens, without caching or summaries"))
      : figure(t("Cost saved"), "–", t("The price or the usage is not known"));
  }
  const isPartial = bill.unpriced_calls > 0 || turns.some((turn) => turn.tokens && !turn.bill);
  return bill.prices.map(
    ({ currency, price, summary_price: summaries, faithful_price: faithful, saved_price: saved }) => {
      const prices = { price: money(price + summaries, currency), faithful: money(faithful, currency) };
      const notes = [
        t("{price}, against {faithful} without the compiler", prices),
        summaries > 0 && t("Summaries: {amount}", { amount: money(summaries, currency) }),
        isPartial && t("Calls with no known price are left out"),
      ];
      return cost(
        saved,
        currency,
        notes.filter(Boolean).map((note) => html`<div>${note}</div>`),
      );
    },
  );
}

/** A step of 1, 2 or 5 times a power of ten, so that `span` takes at most `count` steps. */
function roundStep(span, count) {
  const power = 10 ** Math.max(0, Math.floor(Math.log10(span / count)));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step * count >= span);
}

function Plot({ conversation, turns }) {
  const [pointed, setPointed] = useState(null);
  const most = largest(turns, (turn) => Math.max(turn.tokens, turn.faithful_tokens)) * 1.08 || 1;
  const step = roundStep(most, 5);
  const lines = Array.from({ length: Math.ceil(most / step) + 1 }, (_, index) => index * step);
  const height = (tokens) => `${(100 * tokens) / lines.at(-1)}%`;
  const labelEvery = roundStep(turns.length, MAX_LABELS);
  const describe = (turn) =>
    t("Turn {n}: {sent} sent, {faithful} without the compiler", {
      n: turn.turn,
      sent: turn.tokens,
      faithful: turn.faithful_tokens,
    });
  const column = (turn) => html`
    <a
      href=${linkTo({ page: "inspect", conversation, run: turn.id })}
      tabindex="-1"
      aria-label=${describe(turn)}
      onPointerEnter=${() => setPointed(turn)}
    >
      <i
        class="faithful"
        style=${{ height: height(turn.faithful_tokens) }}
        data-tokens=${number(turn.faithful_tokens)}
      />
      <i
        class="sent"
        style=${{ height: height(turn.tokens), "--cached": `${100 * cachedShare(turn.bill)}%` }}
        data-tokens=${number(turn.tokens)}
      />
      ${turn.turn % labelEvery === 0 && html`<small>${turn.turn}</small>`}
    </a>
  `;
  return html`<section class="card">
    <header>
      <h3>${t("Prompt tokens a turn")}</h3>
      ${pointed && html`<span class="muted wide">${describe(pointed)}</span>`}
      <ul class="legend push">
        <li><i class="swatch faithful" />${t("Without the compiler")}</li>
        <li><i class="swatch sent" />${t("Sent")}</li>
        ${turns.some((turn) => cachedShare(turn.bill)) && html`<li><i class="swatch cached" />${t("Sent, and read from the cache")}</li>`}
      </ul>
    </header>
    <div
      class=${classes("plot", turns.length <= MAX_LABELS ? "few" : turns.length > 60 && "many")}
      onPointerLeave=${() => setPointed(null)}
    >
      ${lines.map((tokens) => html`<span class="rule" style=${{ bottom: height(tokens) }}><small>${number(tokens)}</small></span>`)}
      ${turns.map(column)}
    </div>
  </section>`;
}
