// Content only ever enters a page as nodes and strings, so nothing that a user or a model writes is parsed as HTML.

type Content = Node | string;

export function find<T extends Element = HTMLElement>(selector: string, root: ParentNode = document): T {
  const found = root.querySelector<T>(selector);
  if (!found) throw new Error(`the page has no ${selector}`);
  return found;
}

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Record<string, string> = {},
  ...children: Content[]
): HTMLElementTagNameMap[Tag] {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export function table(headings: string[], rows: (Content | number)[][]): HTMLTableElement {
  const cell = (value: Content | number) => element("td", {}, typeof value === "number" ? String(value) : value);
  const head = element("tr", {}, ...headings.map((heading) => element("th", { scope: "col" }, heading)));
  const body = rows.map((row) => element("tr", {}, ...row.map(cell)));
  return element("table", {}, element("thead", {}, head), element("tbody", {}, ...body));
}

/** Fills a <dl> with named values. */
export function showFigures(list: HTMLElement, figures: Record<string, string>): void {
  const figure = ([name, value]: [string, string]) =>
    element("div", {}, element("dt", {}, name), element("dd", {}, value));
  list.replaceChildren(...Object.entries(figures).map(figure));
}

export function optionalNumber(input: HTMLInputElement): number | undefined {
  return input.value === "" ? undefined : input.valueAsNumber;
}
