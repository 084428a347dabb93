// What prompts cost, beside what they would have cost without the compiler.

import { money } from "./format.js";
import { t } from "./language.js";
import { html } from "./ui.js";

/** The currencies of a run's or a conversation's bill in which something was saved or lost. */
export const changesIn = (bill) => (bill?.prices ?? []).filter((priced) => priced.saved_price);

export const gainOrLoss = (saved) => (saved > 0 ? "gain" : saved < 0 ? "loss" : "");

export function Saving({ priced: { saved_price: saved, currency } }) {
  const amount = money(Math.abs(saved), currency);
  return html`<span class=${gainOrLoss(saved)}
    >${saved > 0 ? t("Saved {amount}", { amount }) : t("A loss of {amount}", { amount })}</span
  >`;
}

/** A bill's savings and losses, as items for `Facts`. */
export const savingsOf = (bill) => changesIn(bill).map((priced) => html`<${Saving} priced=${priced} />`);

/** The bill of one call. It is an estimate if the call was never sent. */
export function CallBill({ call }) {
  const { bill } = call;
  if (bill === undefined) return null;
  if (!bill)
    return html`<p class="bill muted">${t("The provider reported no usage, so the cost is not known.")}</p>`;
  const counts = {
    cached: bill.cached_tokens,
    written: bill.cache_write_tokens,
    uncached: bill.uncached_tokens,
  };
  const prices = {
    price: money(bill.price, bill.currency),
    faithful: money(bill.faithful_price, bill.currency),
  };
  const cost = bill.saved_price
    ? t("{price}, against {faithful} without the compiler", prices)
    : prices.price;
  return html`<p class="bill">
    <span class="muted">${call.usage ? t("Billed:") : t("Estimated:")}</span>
    <span
      >${counts.written ? t("{cached} cached, {written} written to the cache, {uncached} uncached", counts) : t("{cached} cached, {uncached} uncached", counts)}</span
    >
    <span class="cost">
      <span class="muted">${bill.price === null ? t("The model's price is not known") : cost}</span>
      ${Boolean(bill.saved_price) && html`<${Saving} priced=${bill} />`}
    </span>
  </p>`;
}
