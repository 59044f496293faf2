// The bytes of every token, kept on the caller's thread so that streaming text needs no round trip to the worker.

import * as check from "./check.js";
import type { TokenTable } from "./protocol.js";

/** A decoder that keeps a leading byte order mark, since a token may be one. */
export const textDecoder = (): TextDecoder => new TextDecoder("utf-8", { ignoreBOM: true });

export class Vocabulary {
  readonly #bytes: Uint8Array<ArrayBuffer>;
  readonly #offsets: Uint32Array;
  readonly #control: ReadonlySet<number>;
  readonly #decoder = textDecoder();

  constructor({ bytes, lengths, controlTokens }: TokenTable) {
    this.#bytes = bytes;
    this.#offsets = new Uint32Array(lengths.length + 1);
    lengths.forEach((length, token) => (this.#offsets[token + 1] = this.#offsets[token] + length));
    this.#control = new Set(controlTokens);
  }

  /** The bytes of a token. A control token has none, unless `special` is set. */
  bytesOf(token: number, special: boolean): Uint8Array<ArrayBuffer> {
    const last = this.#offsets.length - 2;
    if (!Number.isInteger(token) || token < 0 || token > last) check.refuse("the token", `from 0 to ${last}`, token);
    if (!special && this.#control.has(token)) return new Uint8Array();
    return this.#bytes.slice(this.#offsets[token], this.#offsets[token + 1]);
  }

  /** The text of a token. An incomplete character comes out as U+FFFD. */
  textOf(token: number): string {
    return this.#decoder.decode(this.bytesOf(token, true));
  }

  /** The text of several tokens, with control tokens spelt out and any leading space kept. */
  spell(tokens: Iterable<number>): string {
    const decoder = textDecoder();
    const texts = Array.from(tokens, (token) => decoder.decode(this.bytesOf(token, true), { stream: true }));
    return texts.join("") + decoder.decode();
  }

  /** Whether any token of text but `other` starts with these bytes. */
  hasTokenStartingWith(start: number[], other: number): boolean {
    const [bytes, offsets] = [this.#bytes, this.#offsets];
    const fits = (offset: number, token: number) =>
      offsets[token + 1] - offset >= start.length && start.every((byte, nth) => byte === bytes[offset + nth]);
    return offsets.some((offset, token) => fits(offset, token) && token !== other && !this.#control.has(token));
  }

  equals(other: Vocabulary): boolean {
    const same = (a: Uint8Array | Uint32Array, b: typeof a) => a.length === b.length && a.every((x, i) => x === b[i]);
    return same(this.#offsets, other.#offsets) && same(this.#bytes, other.#bytes);
  }
}
