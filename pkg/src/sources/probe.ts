// Asks a server about a file without downloading it. No request is conditional: from a page, that would take a
// preflight, which CDNs refuse.

import { Refused } from "./file.js";
import { isWebPage } from "./impostor.js";
import { type CreateHash, sampleOf } from "./marks.js";
import { joined, type Piece } from "./pieces.js";
import { type Ask, describe, label, request, type RequestOptions } from "./request.js";
import { retrying } from "./retry.js";
import { agree, hasValidators, type Likeness, type Sample, type Validators, type Version } from "./version.js";

/** Enough to tell a web page by. */
const GLANCE_BYTES = 256;

export interface ProbeOptions extends RequestOptions {
  createHash: CreateHash;
}

interface Glance {
  /** Where in the file the bytes begin. A server that ignores ranges begins at 0. */
  start: number;
  validators: Validators;
  bytes: Piece;
}

/** Hangs up as soon as it has `length` bytes. */
function glance(url: URL, options: RequestOptions, ask: Ask, length: number): Promise<Glance> {
  return retrying(options, async () => {
    let [start, validators, arrived] = [0, {} as Validators, 0];
    const pieces: Piece[] = [];
    const inspect = (response: Response) => ([start, validators] = describe(response, ask.from ?? 0));
    for await (const chunk of request(url, { ...options, cache: "no-store" }, ask, inspect)) {
      pieces.push(chunk);
      if ((arrived += chunk.length) >= length) break;
    }
    return { start, validators, bytes: joined(pieces).subarray(0, length) };
  });
}

/** Throws `MissingFile` or `Refused` unless the server has the file. */
export async function findFile(url: URL, options: RequestOptions, length = 0): Promise<Glance> {
  const found = await glance(url, options, {}, Math.max(length, GLANCE_BYTES));
  if (isWebPage(found.bytes)) throw new Refused("download-failed", `${label(url)} answered with an HTML page`);
  return found;
}

async function headAgrees(url: URL, options: RequestOptions, known: Version): Promise<boolean> {
  try {
    return agree(known, (await glance(url, { ...options, patience: "none" }, { method: "HEAD" }, 0)).validators);
  } catch {
    // Some servers know no HEAD, and a signature is often for GET alone.
    return false;
  }
}

async function hasSample(url: URL, options: ProbeOptions, sample: Sample): Promise<boolean> {
  const { start, bytes } = await glance(url, options, { from: sample.start, length: sample.length }, sample.length);
  // From a server that ignores ranges, it would take a download to tell.
  return start !== sample.start || sampleOf(options.createHash, start, bytes).digest === sample.digest;
}

/** How the server's present file compares with a known version. */
export async function probe(url: URL, options: ProbeOptions, known: Version): Promise<Likeness> {
  const [first, ...others] = known.samples ?? [];
  // HEAD only saves the bytes that a GET would begin to send. If it disagrees, the GET decides.
  if (!first && hasValidators(known.validators) && (await headAgrees(url, options, known))) return "same";
  const { validators, bytes } = await findFile(url, options, first && first.length + 1);
  if (!agree(known, validators)) return "changed";
  if (!first) return hasValidators(known.validators) ? "same" : "alike";
  if (sampleOf(options.createHash, 0, bytes.subarray(0, first.length)).digest !== first.digest) return "changed";
  if (others.length === 0) return bytes.length === first.length ? "same" : "changed";
  if ((await Promise.all(others.map((sample) => hasSample(url, options, sample)))).includes(false)) return "changed";
  return hasValidators(known.validators) ? "same" : "alike";
}
