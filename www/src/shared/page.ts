// Starts a page: draws it, and adds what all pages do about the focus and double clicks.

import { type ComponentChild, render } from "preact";

export const isTouchScreen = (): boolean => matchMedia("(pointer: coarse)").matches;

/** Focuses an element, but no text area on a touch screen, where the keyboard would rise over the page. */
export function focusQuietly(element: HTMLElement | null): boolean {
  if (!element || (element instanceof HTMLTextAreaElement && isTouchScreen())) return false;
  element.focus({ preventScroll: true });
  return document.activeElement === element;
}

/**
 * When the focused control leaves the page, the browser forgets the keyboard's place. So a region names, in
 * `data-refocus`, a selector for what takes the focus then. The innermost region that still has a match wins.
 */
function keepFocus(root: HTMLElement): void {
  let path: HTMLElement[] = [];
  root.addEventListener("focusin", (event) => {
    path = event.composedPath().filter((target) => target instanceof HTMLElement);
  });
  new MutationObserver(() => {
    if (path.length === 0 || path[0].isConnected || document.activeElement !== document.body) return;
    const regions = path.filter(({ isConnected, dataset }) => isConnected && dataset.refocus);
    path = [];
    const candidates = regions.flatMap((region) => [...region.querySelectorAll<HTMLElement>(region.dataset.refocus!)]);
    candidates.some(focusQuietly);
  }).observe(root, { childList: true, subtree: true });
}

/** The first click of a double click often changes the page. The second must not hit what has taken its place. */
function ignoreStrayClicks(): void {
  let firstControl: Element | null = null;
  function check(event: MouseEvent): void {
    const control = (event.target as Element).closest("button, a, label, summary, dialog");
    if (event.detail <= 1) firstControl = control;
    else if (control !== firstControl) {
      event.preventDefault();
      event.stopPropagation();
    }
  }
  for (const type of ["mousedown", "click"] as const) addEventListener(type, check, { capture: true });
}

export function startPage(content: ComponentChild): void {
  const main = document.querySelector("main")!;
  render(content, main);
  keepFocus(main);
  ignoreStrayClicks();
}
