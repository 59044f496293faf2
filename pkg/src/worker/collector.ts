// Takes a decode's outputs from the engine (`src/wasm/collector.rs`). It passes them on as words, whatever their kind.

import type { Decoded } from "../shared/protocol.js";
import type { Call } from "./call.js";

/** The kind of raw rows. They are most of what a decode returns, so they share one buffer that is moved, not copied. */
const LOGITS = 0;

/** A long output, such as attention over a long text, is moved too. For a short one that takes longer than a copy. */
const LEAST_MOVED_WORDS = 1 << 15;

export class Collector {
  readonly decoded: Decoded = {
    positions: new Int32Array(),
    keys: new Int32Array(),
    logits: new Float32Array(),
    outputs: new Map(),
  };
  readonly #call: Call;
  #rawRows = 0;
  #nextRow = 0;

  constructor(call: Call) {
    this.#call = call;
  }

  reserve(entries: number, rawRows: number): void {
    this.decoded.positions = new Int32Array(entries);
    this.decoded.keys = new Int32Array(entries);
    this.#rawRows = rawRows;
  }

  place(entry: number, position: number, keys: number): void {
    this.decoded.keys[entry] = keys;
    this.decoded.positions[entry] = position;
  }

  /** `words` is a view of the engine's heap, and must be copied. */
  add(entry: number, kind: number, key: number, words: Uint32Array): void {
    const outputs = this.decoded.outputs.get(entry) ?? [];
    this.decoded.outputs.set(entry, outputs);
    outputs.push({ kind, key, words: kind === LOGITS ? this.#addRow(words) : this.#copy(words) });
  }

  progress(entries: number): void {
    this.#call.report(entries, this.decoded.positions.length);
  }

  #copy(words: Uint32Array): Uint32Array<ArrayBuffer> {
    const copy = words.slice();
    if (copy.length >= LEAST_MOVED_WORDS) this.#call.transfer.push(copy.buffer);
    return copy;
  }

  #addRow(row: Uint32Array): Uint32Array<ArrayBuffer> {
    if (this.#nextRow === 0) {
      this.decoded.logits = new Float32Array(this.#rawRows * row.length);
      this.#call.transfer.push(this.decoded.logits.buffer);
    }
    const place = new Uint32Array(this.decoded.logits.buffer, this.#nextRow++ * row.byteLength, row.length);
    place.set(row);
    return place;
  }
}
