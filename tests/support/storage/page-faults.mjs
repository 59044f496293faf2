// Puts a saboteur between the package and a page's storage.

import { Saboteur } from "./calls.mjs";

export const saboteur = new Saboteur();
const failure = () => new DOMException("The disk has failed for a moment.", "UnknownError");

const OPERATIONS = [
  [StorageManager, "getDirectory"],
  [FileSystemDirectoryHandle, "getDirectoryHandle", "getFileHandle", "removeEntry"],
  [Object.getPrototypeOf((await navigator.storage.getDirectory()).keys()), "next"],
  [FileSystemFileHandle, "getFile", "createWritable"],
  [FileSystemWritableFileStream, "write", "close"],
  [CacheStorage, "has", "open"],
  [Cache, "keys", "match", "put", "delete"],
  [LockManager, "request"],
  [Blob, "arrayBuffer"],
];

for (const [owner, ...names] of OPERATIONS) {
  const methods = owner.prototype ?? owner;
  for (const name of names.filter((name) => name in methods)) {
    const original = methods[name];
    methods[name] = function (...args) {
      const writeHalf = () => original.call(this, args[0].subarray(0, args[0].length >> 1));
      return saboteur.run(() => original.apply(this, args), failure(), name === "write" ? writeHalf : undefined);
    };
  }
}

const { stream } = Blob.prototype;
Blob.prototype.stream = function () {
  const transform = (chunk, controller) => saboteur.run(() => controller.enqueue(chunk), failure());
  return stream.call(this).pipeThrough(new TransformStream({ transform }));
};
