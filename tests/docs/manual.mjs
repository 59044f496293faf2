// The README and the pages under docs/, as a Markdown parser sees them. A page's name is its path from the root.

import { readdirSync, readFileSync } from "node:fs";
import MarkdownIt from "markdown-it";

export const ROOT = new URL("../../", import.meta.url);

const docs = readdirSync(new URL("docs", ROOT), { recursive: true }).filter((name) => name.endsWith(".md"));
export const PAGES = ["README.md", ...docs.map((name) => `docs/${name}`)];

export const tokensOf = (page) => new MarkdownIt().parse(readFileSync(new URL(page, ROOT), "utf8"), {});

/** A page's blocks of code. `line` is that of the opening fence. */
export function blocksOf(page) {
  const fences = tokensOf(page).filter(({ type }) => type === "fence");
  return fences.map(({ info, content, map }) => ({ language: info, code: content, line: map[0] + 1 }));
}
