// The one place where a model's text becomes HTML. markdown-it escapes all HTML in it, and drops script links.

import highlighter from "highlight.js/lib/common";
import MarkdownIt from "markdown-it";
import { copyButton, element } from "../shared/dom.js";

const markdown = new MarkdownIt({
  html: false,
  breaks: true,
  highlight: (code, language) =>
    highlighter.getLanguage(language) ? highlighter.highlight(code, { language }).value : "",
});
// An image's address could carry the conversation to another server, without a click. It stays a link.
markdown.disable("image");
markdown.validateLink = (url) => /^(https?:\/\/|mailto:)/i.test(url);

function framedCode(pre: HTMLElement): HTMLElement {
  const language = pre.firstElementChild!.className.replace("language-", "");
  const copy = copyButton("Copy code", () => pre.textContent);
  pre.tabIndex = 0;
  return element("div", { class: "code" }, element("div", {}, element("small", {}, language), copy), pre);
}

function render(text: string): Element[] {
  const root = element("div");
  root.innerHTML = markdown.render(text);
  for (const link of root.querySelectorAll("a")) {
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
  }
  for (const pre of root.querySelectorAll("pre")) pre.replaceWith(framedCode(pre.cloneNode(true) as HTMLElement));
  return [...root.children];
}

const shownTexts = new WeakMap<HTMLElement, string>();

/** Blocks that have not changed stay in the page, so that they can be selected while a reply grows. */
export function showMarkdown(root: HTMLElement, text: string): void {
  if (shownTexts.get(root) === text) return;
  shownTexts.set(root, text);
  const [shown, blocks] = [[...root.children], render(text)];
  for (const [index, block] of blocks.entries()) {
    if (index >= shown.length) root.append(block);
    else if (!shown[index].isEqualNode(block)) shown[index].replaceWith(block);
  }
  for (const extra of shown.slice(blocks.length)) extra.remove();
}
