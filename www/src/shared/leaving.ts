// Asks before a visitor leaves work behind that cannot be had again.

/** `loss` says what leaving would cost now, or gives undefined if it costs nothing. */
export function askBeforeLeaving(loss: () => string | undefined): void {
  let agreed = false;
  // The site's own links ask for themselves. They can give the reason, and Safari on iOS never asks on unloading.
  document.querySelector("nav")!.addEventListener("click", (event) => {
    const opensElsewhere = event.ctrlKey || event.metaKey || event.shiftKey;
    const reason = event.target instanceof HTMLAnchorElement && !opensElsewhere && loss();
    if (!reason) return;
    agreed = confirm(`${reason} Leave this page?`);
    if (!agreed) event.preventDefault();
  });
  addEventListener("beforeunload", (event) => {
    if (!agreed && loss()) {
      event.preventDefault();
      // Chrome before 119 asks only if this is set.
      event.returnValue = true;
    }
    agreed = false;
  });
}
