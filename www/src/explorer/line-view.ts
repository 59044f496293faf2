// One line's coloured tokens, and the alternatives that open under them.

import type { Model } from "weft-llm";
import { element } from "../shared/dom.js";
import { count, percent } from "../shared/format.js";
import { tokenLabel } from "../shared/tokens.js";
import type { Choice, Line, Step } from "./exploration.js";

/** The surprise at which the colour is full. */
const MAX_BITS = 16;

export interface LineActions {
  branch(pos: number, choice: Choice): void;
  remove(): void;
}

const bits = (logprob: number) => Math.abs(logprob) / Math.LN2;

function tokenViews(model: Model, { steps, shared }: Line): HTMLElement[] {
  const decoder = new TextDecoder();
  return steps.map(({ token, prediction }, pos) => {
    const text = decoder.decode(model.tokenBytes(token, { special: true }), { stream: true });
    const attributes = { class: pos < shared ? "token shared" : "token", role: "button", tabindex: "-1" };
    const view = element("span", attributes, text.replaceAll("\n", "↵"));
    if (prediction) view.style.setProperty("--level", String(Math.min(1, bits(prediction.logprob) / MAX_BITS)));
    return view;
  });
}

function alternativesView(model: Model, { token, prediction }: Step, choose: (choice: Choice) => void): HTMLElement[] {
  const verdict = prediction
    ? ` had ${percent(Math.exp(prediction.logprob))}: ${bits(prediction.logprob).toFixed(1)} bits`
    : " comes first, so nothing predicts it.";
  const buttons = (prediction?.alternatives ?? []).map((choice) => {
    const share = percent(Math.exp(choice.logprob));
    const button = element("button", {}, tokenLabel(model, choice.token), element("span", {}, share));
    button.style.setProperty("--share", share);
    button.onclick = () => choose(choice);
    return button;
  });
  return [element("p", { class: "note" }, tokenLabel(model, token), verdict), ...buttons];
}

function heading({ seq, shared }: Line, actions: LineActions): HTMLElement {
  if (shared === 0) return element("h3", {}, element("small", {}, `Sequence ${seq}: your text`));
  const remove = element("button", { class: "quiet" }, "Remove");
  remove.onclick = () => actions.remove();
  return element("h3", {}, element("small", {}, `Sequence ${seq}: shares ${count(shared, "token")}`), remove);
}

export function lineView(model: Model, line: Line, actions: LineActions): HTMLElement {
  const tokens = tokenViews(model, line);
  const popup = element("div", { class: "alternatives", role: "group", "aria-label": "Alternatives", hidden: "" });
  const withBreak = (token: HTMLElement) => (token.textContent.includes("↵") ? [token, element("br")] : [token]);
  const text = element("div", { class: "tokens" }, ...tokens.flatMap(withBreak));
  const view = element("div", { class: "line" }, heading(line, actions), text, popup);
  // A line is one stop for the Tab key; the arrows move within it.
  let current = line.shared;
  tokens[current].tabIndex = 0;

  function close(): void {
    popup.hidden = true;
    tokens[current].removeAttribute("aria-expanded");
  }

  function open(pos: number): void {
    close();
    tokens[current].tabIndex = -1;
    const token = tokens[(current = pos)];
    token.tabIndex = 0;
    token.setAttribute("aria-expanded", "true");
    popup.replaceChildren(...alternativesView(model, line.steps[pos], (choice) => actions.branch(pos, choice)));
    popup.hidden = false;
    // It touches the token, so that the pointer can reach it without crossing another.
    popup.style.top = `${token.offsetTop + token.offsetHeight - 1}px`;
    popup.style.left = `${Math.max(0, Math.min(token.offsetLeft - 32, view.clientWidth - popup.offsetWidth))}px`;
  }

  tokens.forEach((token, pos) => {
    token.onpointerenter = ({ pointerType }) => pointerType !== "touch" && open(pos);
    token.onfocus = token.onclick = () => open(pos);
  });
  view.onpointerleave = ({ pointerType }) => pointerType !== "touch" && close();
  // Safari gives a clicked button no focus, so a click on an alternative would look like leaving the line.
  popup.onmousedown = (event) => event.preventDefault();
  view.addEventListener("focusout", ({ relatedTarget }) => popup.contains(relatedTarget as Node | null) || close());

  text.onkeydown = (event) => {
    const moves: Record<string, number> = {
      ArrowLeft: current - 1,
      ArrowRight: current + 1,
      Home: 0,
      End: tokens.length - 1,
    };
    if (event.key in moves) tokens[moves[event.key]]?.focus();
    else if (event.key === "Enter" || event.key === " ") {
      open(current);
      popup.querySelector("button")?.focus();
    } else return;
    event.preventDefault();
  };
  view.onkeydown = ({ key }) => {
    if (key !== "Escape") return;
    tokens[current].focus();
    close();
  };
  return view;
}
