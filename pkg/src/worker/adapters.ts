// The methods that load adapters and control vectors. Several may be read at once, while the model works.

import { AdapterReader, Headers } from "../../bindings/weft.js";
import type { AdapterFacts } from "../shared/protocol.js";
import { type Call, Handles } from "./call.js";
import { dropDisposed } from "./generation.js";
import { heapForText, requireHeap } from "./instance.js";
import { HEAP_PER_HEADER_BYTE, model } from "./model.js";

const readers = new Handles<AdapterReader>();

const factsOf = (handle: number) => readers.get(handle).facts() as AdapterFacts;

export const adapterMethods = {
  /** Checks a header against the model. If `start` does not hold all of it, returns the least number of bytes to try again with. */
  openAdapter(_: Call, name: string, start: Uint8Array, settings: string | undefined, isControlVector: boolean) {
    requireHeap(`the header of ${name}`, (start.length + heapForText(settings ?? "")) * HEAP_PER_HEADER_BYTE);
    const headers = new Headers();
    try {
      const needed = settings === undefined ? headers.readGguf(name, start) : headers.readShard(name, start);
      if (needed > 0) return needed;
      const handle = readers.add(new AdapterReader(model, headers, settings, isControlVector));
      return { handle, end: factsOf(handle).end };
    } finally {
      headers.free();
    }
  },

  writeAdapter: (_: Call, handle: number, piece: Uint8Array) => readers.get(handle).write(piece),
  adapterFacts: (_: Call, handle: number) => factsOf(handle),
  dropAdapter: (_: Call, handle: number) => readers.free(handle),

  /** Returns the numbers of a control vector. An adapter stays with the model, under this id. */
  finishAdapter: (_: Call, handle: number, id: number) =>
    readers.take(handle).finish(model, id) as Float32Array<ArrayBuffer> | undefined,

  disposeAdapter(_: Call, id: number) {
    model.disposeAdapter(id);
    dropDisposed();
  },
};
