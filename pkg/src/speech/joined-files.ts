// Finds where files were joined end to end, as in a recorded radio stream or a podcast with advertisements. Mediabunny stops at
// such a joint without an error, so each part is decoded by itself.

const CHUNK_BYTES = 1 << 18;
/** More than an Ogg page's header, or three frames of MP3. */
const OVERLAP = 1 << 13;

/** Looks at the bytes from `at` on, and returns how many to pass over. It calls `mark` if a part starts there. */
type Scanner = (bytes: Uint8Array, at: number, mark: () => void) => number;

const has = (bytes: Uint8Array, at: number, text: string) =>
  bytes[at] === text.charCodeAt(0) && String.fromCharCode(...bytes.subarray(at, at + text.length)) === text;

/** A link of a chained Ogg file starts with the first pages of its streams. */
function oggScanner(): Scanner {
  let wasFirst = true;
  return (bytes, at, mark) => {
    if (!has(bytes, at, "OggS\0")) return 1;
    const [isFirst, sizes] = [(bytes[at + 5] & 2) > 0, bytes.subarray(at + 27, at + 27 + bytes[at + 26])];
    if (isFirst && !wasFirst) mark();
    wasFirst = isFirst;
    return sizes.reduce((sum, size) => sum + size, 27 + sizes.length);
  };
}

/** In kbit/s: those of MPEG 2 and 2.5, and those of MPEG 1. */
const BIT_RATES = [
  [0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160],
  [0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320],
];

/** `kind` stands for the rate and the number of channels. */
function mp3Frame(bytes: Uint8Array, at: number): { size: number; kind: number } | undefined {
  if (bytes[at] !== 0xff || (bytes[at + 1] & 0xe6) !== 0xe2) return undefined;
  const [version, details, isMono] = [(bytes[at + 1] >> 3) & 3, bytes[at + 2], bytes[at + 3] >> 6 === 3];
  const rate = [44_100, 48_000, 32_000][(details >> 2) & 3] / [4, NaN, 2, 1][version];
  const size = Math.floor(((version === 3 ? 144_000 : 72_000) * BIT_RATES[Number(version === 3)][details >> 4]) / rate);
  return size > 0 ? { size: size + ((details >> 1) & 1), kind: isMono ? rate : -rate } : undefined;
}

function mp3Scanner(): Scanner {
  let kind: number | undefined;
  return (bytes, at, mark) => {
    if (has(bytes, at, "ID3") && bytes[at + 3] <= 4 && bytes[at + 4] === 0)
      return 10 + bytes.subarray(at + 6, at + 10).reduce((size, byte) => 128 * size + byte, 0);
    const frame = mp3Frame(bytes, at);
    if (!frame || frame.kind === kind) return frame?.size ?? 1;
    // Any bytes may look like one frame's header.
    const second = mp3Frame(bytes, at + frame.size);
    if (second?.kind !== frame.kind || mp3Frame(bytes, at + frame.size + second.size)?.kind !== frame.kind) return 1;
    if (kind) mark();
    kind = frame.kind;
    return frame.size;
  };
}

/** The parts of a file, given its first bytes. Nearly all files are one. */
export async function joinedFilesIn(file: Blob, start: Uint8Array): Promise<Blob[]> {
  const scan = has(start, 0, "OggS")
    ? oggScanner()
    : has(start, 0, "ID3") || mp3Frame(start, 0)
      ? mp3Scanner()
      : undefined;
  const starts = [0];
  for (let first = 0; scan && first < file.size;) {
    const bytes = new Uint8Array(await file.slice(first, first + CHUNK_BYTES + OVERLAP).arrayBuffer());
    let at = 0;
    const mark = () => starts.push(first + at);
    while (at < Math.min(CHUNK_BYTES, bytes.length)) at += scan(bytes, at, mark);
    first += Math.max(at, 1);
  }
  return starts.map((start, nth) => file.slice(start, starts[nth + 1]));
}
