// Measures where a page has put things.

/** Which way the words of `text`, or the letters of a single word, follow each other on the screen. */
export function readingOrder(locator, text) {
  return locator.evaluate((root, text) => {
    const characters = [];
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
    for (let node; (node = walker.nextNode());) for (let at = 0; at < node.length; at++) characters.push([node, at]);

    const start = root.textContent.indexOf(text);
    const lefts = Array.from(text.matchAll(text.includes(" ") ? /\S+/g : /./g), ({ index }) => {
      const [node, at] = characters[start + index];
      const range = document.createRange();
      range.setStart(node, at);
      range.setEnd(node, at + 1);
      return range.getBoundingClientRect().left;
    });
    const steps = new Set(lefts.slice(1).map((left, index) => Math.sign(left - lefts[index])));
    return steps.size > 1 ? "mixed" : steps.has(1) ? "from the left" : "from the right";
  }, text);
}

/** Lists what is wrong for a finger on a narrow screen: a page too wide, and controls that are small or overlap. */
export function faultsForTouch(page) {
  return page.evaluate(() => {
    const faults = [];
    const name = (control) => control.ariaLabel ?? (control.textContent.trim() || control.name);
    for (const part of document.querySelectorAll("html, #scroller, dialog[open] .body")) {
      if (part.scrollWidth > part.clientWidth) faults.push(`${part.id || part.localName} scrolls sideways`);
    }

    // Tokens and a reply's links lie within a text, and cannot be wider than their words. A label stands for its input.
    const controls =
      "button, summary, select, textarea, nav a, a.row, label:has([type=checkbox], [type=file]), " +
      "input:not([type=checkbox], [type=file])";
    const boxes = Array.from((document.querySelector("dialog[open]") ?? document).querySelectorAll(controls))
      .filter((control) => control.checkVisibility({ visibilityProperty: true }))
      .map((control) => ({ control, box: control.getBoundingClientRect() }));
    const layerOf = ({ control }) => control.closest(".alternatives, #activity, #scroller, .body");
    for (const [index, one] of boxes.entries()) {
      const { width, height, left, right, top, bottom } = one.box;
      if (width < 43.9 || height < 43.9) faults.push(`“${name(one.control)}” is ${width} × ${height}`);
      for (const other of boxes.slice(0, index).filter((other) => layerOf(other) === layerOf(one))) {
        const across = Math.min(right, other.box.right) - Math.max(left, other.box.left);
        const down = Math.min(bottom, other.box.bottom) - Math.max(top, other.box.top);
        if (across > 1 && down > 1) faults.push(`“${name(one.control)}” overlaps “${name(other.control)}”`);
      }
    }
    return faults;
  });
}
