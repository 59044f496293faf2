// Asks the browser not to evict what the site has stored.

import { signal } from "@preact/signals";

/** A plain http host has no `navigator.storage`. */
const storage = navigator.storage as StorageManager | undefined;

/** Whether the browser has promised to keep the site's data until the visitor clears it. */
export const isPersistent = signal(false);

function note(answer: Promise<boolean> | undefined): void {
  answer?.then((granted) => (isPersistent.value ||= granted)).catch(() => {});
}

note(storage?.persisted());
let hasAsked = false;

/** Firefox passes the question on to the visitor, so it is put once in a visit, when there is something to keep. */
export function askForPersistence(): void {
  if (!hasAsked) note(storage?.persist());
  hasAsked = true;
}
