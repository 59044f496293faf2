// The methods that load a model.

import { Headers, type Loader, type Model } from "../../bindings/weft.js";
import { concatenate } from "../shared/bytes.js";
import type { Checkpoint, GpuCheck, GpuRace, ModelDescription, TokenTable } from "../shared/protocol.js";
import type { ModelInfo } from "../shared/types.js";
import { type Call, drive } from "./call.js";
import { awaitGpu, paceUpload, releaseGpu } from "./gpu.js";
import { requireHeap } from "./instance.js";

/** The most heap that each byte of a header or a tokenizer.json takes, with the tokenizer that is built from it. */
const HEAP_PER_HEADER_BYTE = 8;

let headers: Headers | undefined;
let loader: Loader | undefined;
/** Once this is set, whatever else is loaded becomes its draft. */
export let model: Model;

const closedPort = new MessageChannel().port1;
closedPort.close();

/**
 * Frees a buffer now, by transferring it to a closed port. Left to the garbage collector, pieces would pile up, and the
 * process would keep that memory.
 */
function release(buffer: ArrayBuffer): void {
  closedPort.postMessage(null, [buffer]);
}

function takeLoader(): Loader {
  const taken = loader!;
  loader = undefined;
  return taken;
}

export const modelMethods = {
  /** Parses a header. Returns 0 if `start` holds all of it, or else the least number of bytes to try again with. */
  readHeader(_: Call, name: string, start: Uint8Array, isShard: boolean) {
    requireHeap(`the header of ${name}`, start.length * HEAP_PER_HEADER_BYTE);
    headers ??= new Headers();
    return isShard ? headers.readShard(name, start) : headers.readGguf(name, start);
  },

  partOrder: () => Array.from(headers!.partOrder()),

  /** Allocates the weights, and returns the offset at which they end in each file. */
  async beginLoad(_: Call, files: number, checkpoint: Checkpoint | undefined, quantize: string) {
    const characters = Object.values(checkpoint?.documents ?? {}).reduce((total, text) => total + text.length, 0);
    requireHeap("the tokenizer", characters * HEAP_PER_HEADER_BYTE);
    const read = headers!;
    headers = undefined;
    loader = checkpoint ? read.loadCheckpoint(checkpoint, quantize) : read.loadGguf();
    if (model) loader.checkAsDraft(model);
    await awaitGpu();
    return Array.from({ length: files }, (_, file) => loader!.end(file));
  },

  // These three come between `beginLoad` and the first weights.
  checkGpu: (call: Call) => drive<GpuCheck>(call, loader!.checkGpu()),
  raceGpu: (call: Call) => drive<GpuRace | null>(call, loader!.race()),
  leaveGpu() {
    loader!.leaveGpu();
    releaseGpu();
  },

  writeWeights(_: Call, file: number, offset: number, piece: Uint8Array<ArrayBuffer>) {
    const { length } = piece;
    loader!.write(file, offset, piece);
    release(piece.buffer);
    return paceUpload(length);
  },

  checksum: () => loader!.checksum(),
  discardWeights: () => loader!.discardWeights(),

  async finishLoad(call: Call): Promise<ModelDescription> {
    const pieces: Uint8Array[] = [];
    model = takeLoader().finish((piece: Uint8Array) => pieces.push(piece));
    await awaitGpu();
    const preprocessorHeader = concatenate(pieces);
    call.transfer.push(preprocessorHeader.buffer);
    const tokenTable = {
      bytes: model.pieceBytes(),
      lengths: model.pieceLengths(),
      controlTokens: model.controlTokens(),
    };
    return {
      info: model.info() as ModelInfo,
      tokenTable: tokenTable as TokenTable,
      preprocessorHeader,
      sampling: model.sampling() as ModelDescription["sampling"],
    };
  },

  /** Frees what an earlier attempt at loading the draft has left. */
  beginDraft() {
    headers?.free();
    loader?.free();
    headers = loader = undefined;
  },

  async finishDraft() {
    takeLoader().finishAsDraft(model);
    await awaitGpu();
  },
};
