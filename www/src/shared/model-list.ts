// The recommended models, and those that are stored on this device.

import { type CachedModel, modelCache, withoutCredentials } from "weft-llm";
import { RECOMMENDED } from "./catalog.js";
import { button, element, iconButton } from "./dom.js";
import { size } from "./format.js";
import { nameOf } from "./source.js";

const isWhole = ({ bytes, totalBytes }: CachedModel): boolean => bytes === totalBytes;

/** The cache lists a name as it was given, and a URL in full, each without its credentials. */
function isAmong(stored: CachedModel[], source: string): boolean {
  const spellings = [source, new URL(source, document.baseURI)].map(withoutCredentials);
  return stored.some((model) => spellings.includes(model.source) && isWhole(model));
}

export const isStored = async (source: string): Promise<boolean> => isAmong(await modelCache.list(), source);

/** Fills `root` with a card for each recommended model. The function that it returns marks those that are stored. */
export function showRecommended(root: HTMLElement, choose: (source: string) => void): (stored: CachedModel[]) => void {
  const badges = RECOMMENDED.map(({ source, name, blurb, bytes }) => {
    const badge = element("span", { class: "badge" }, size(bytes));
    const content = [element("strong", {}, name), badge, element("small", {}, blurb)];
    root.append(button({ class: "model-card", title: source }, () => choose(source), ...content));
    return badge;
  });
  return (stored) =>
    RECOMMENDED.forEach(({ source, bytes }, index) => {
      const here = isAmong(stored, source);
      badges[index].textContent = here ? "Stored" : size(bytes);
      badges[index].classList.toggle("on", here);
    });
}

export interface StoredActions {
  choose: (source: string) => void;
  /** Hears the deletion as it starts. */
  deleting: (deletion: Promise<void>) => void;
}

export function storedRow(model: CachedModel, { choose, deleting }: StoredActions): HTMLElement {
  const { source, bytes, totalBytes } = model;
  const name = nameOf(source);
  const amount = isWhole(model) ? size(bytes) : `${size(bytes)} of ${size(totalBytes)}, unfinished`;
  const content = [element("span", {}, name), element("small", {}, amount)];
  return element(
    "li",
    {},
    button({ class: "row", title: source }, () => choose(source), ...content),
    iconButton("trash", `Delete ${name}`, () => deleting(modelCache.delete(source))),
  );
}
