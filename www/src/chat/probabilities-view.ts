import { element } from "../shared/dom.js";
import { percent } from "../shared/format.js";
import { alternativeView, tokenStrip, tokenView } from "../shared/token-strip.js";
import { bytesLabel } from "../shared/token-label.js";
import type { Answer } from "./conversation.js";

/** A model is seldom surprised by its own words, so the colour is full sooner than in the explorer. */
const FULL_AT_BITS = 5;

export function probabilitiesView(tokens: NonNullable<Answer["tokens"]>): HTMLElement {
  const decoder = new TextDecoder();
  const views = tokens.map(({ bytes, logprob }) =>
    tokenView(decoder.decode(Uint8Array.from(bytes), { stream: true }), logprob, FULL_AT_BITS),
  );
  const detailsOf = (index: number) => {
    const { bytes, logprob, top } = tokens[index];
    return [
      element("p", { class: "note" }, bytesLabel(bytes), ` had ${percent(Math.exp(logprob))}`),
      ...top.map(({ bytes, logprob }) => alternativeView("div", bytesLabel(bytes), logprob)),
    ];
  };
  const legend = element("p", { class: "legend" }, "Certain", element("span", { class: "ramp" }), "3% or less");
  return element("div", { class: "probabilities" }, tokenStrip(views, detailsOf), legend);
}
