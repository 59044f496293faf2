// As much of WebAssembly's binary format as the build's own steps need.

export const [IMPORTS, EXPORTS, CODE, DATA] = [2, 7, 10, 11];

export function readerOf(bytes) {
  const take = (length) => [bytes.subarray(0, length), (bytes = bytes.subarray(length))][0];
  const number = ([byte] = take(1)) => (byte < 128 ? byte : byte - 128 + 128 * number());
  const list = (item) => Array.from({ length: number() }, item);
  function* sections() {
    while (bytes.length > 0) yield [number(), take(number())];
  }
  return { number, list, sections, sized: () => take(number()) };
}

export const leb = (number) => (number < 128 ? [number] : [128 + (number % 128), ...leb(number >> 7)]);
export const sized = (bytes) => [...leb(bytes.length), ...bytes];
