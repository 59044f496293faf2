// What the chat page stores, read and written without the page's own code.

import { readFile } from "node:fs/promises";

export async function chatSample(version) {
  return JSON.parse(await readFile(new URL(`../samples/chat-v${version}.json`, import.meta.url), "utf8"));
}

/** Puts `records` into the page's IndexedDB, each under its version's key, and returns all that it then holds. */
export function storedConversations(page, records = [], pictures = []) {
  // Playwright carries a long string much faster than many objects.
  return page
    .evaluate(
      async ([records, pictures]) => {
        const done = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
        const database = await done(indexedDB.open("weft-chat"));
        const store = database.transaction("conversations", "readwrite").objectStore("conversations");
        for (const record of JSON.parse(records)) {
          store.put(record, record.version === 1 ? record.id : `${record.id} v${record.version}`);
        }
        for (const { key, type, bytes } of pictures) store.put({ type, bytes: Uint8Array.from(bytes).buffer }, key);
        const all = done(store.getAll());
        await new Promise((resolve) => (store.transaction.oncomplete = resolve));
        return JSON.stringify(await all);
      },
      [JSON.stringify(records), pictures],
    )
    .then(JSON.parse);
}

/** Waits until some stored conversation passes `check`. */
export async function untilStored(page, check) {
  while (!(await storedConversations(page)).some(check)) await page.waitForTimeout(50);
}

/** Stores preferences as their version did: in one value up to version 2, and from then on each under its own key. */
export function storePreferences(page, preferences) {
  const { version, settings, model } = preferences;
  const key = version === 1 ? "weft-chat-preferences" : `weft-chat-preferences v${version}`;
  const apart = Object.entries({ ...settings, model }).map(([name, value]) => [`${key} ${name}`, value]);
  return page.evaluate(
    (entries) => entries.forEach(([key, value]) => localStorage.setItem(key, JSON.stringify(value))),
    version < 3 ? [[key, preferences]] : apart,
  );
}

/** Makes each write to IndexedDB throw an error of this name. Without a name, writes work again. */
export function failWrites(page, name) {
  return page.evaluate((name) => {
    window.put ??= IDBObjectStore.prototype.put;
    const fail = () => {
      throw new DOMException("the write was refused", name);
    };
    IDBObjectStore.prototype.put = name ? fail : window.put;
  }, name);
}
