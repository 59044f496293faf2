// The methods that load a model.

import { Headers, type Loader, type Model } from "../../bindings/weft.js";
import { concatenate } from "../shared/bytes.js";
import type {
  Checkpoint,
  ContextSizes,
  EncoderFacts,
  GpuCheck,
  GpuRace,
  ModelDescription,
  TokenTable,
} from "../shared/protocol.js";
import type { ModelInfo } from "../shared/types.js";
import { type Call, drive } from "./call.js";
import { awaitGpu, paceUpload, releaseGpu } from "./gpu.js";
import { requireHeap } from "./instance.js";

/** The most heap that each byte of a header or a tokenizer.json takes, with the tokenizer that is built from it. */
export const HEAP_PER_HEADER_BYTE = 8;

let headers: Headers | undefined;
let loader: Loader | undefined;
let isInspecting = false;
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

function takeHeaders(): Headers {
  const taken = headers!;
  headers = undefined;
  return taken;
}

function takeLoader(): Loader {
  const taken = loader!;
  loader = undefined;
  return taken;
}

/** Frees what an earlier attempt at reading a model into this engine has left. */
function dropAttempt(): void {
  headers?.free();
  loader?.free();
  headers = loader = undefined;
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
    loader = takeHeaders().load(checkpoint, quantize);
    if (model) loader.checkAsDraft(model);
    if (!isInspecting) loader.allocate(false);
    await awaitGpu();
    return Array.from({ length: files }, (_, file) => loader!.end(false, file));
  },

  /** The same for the model's image encoder, whose headers have been read since. */
  async beginEncoder(_: Call, files: number, checkpoint: Checkpoint | undefined, quantize: string) {
    requireHeap("the image encoder", 0);
    const facts = loader!.addEncoder(takeHeaders(), checkpoint, quantize) as EncoderFacts;
    if (!isInspecting) loader!.allocate(true);
    await awaitGpu();
    return { facts, ends: Array.from({ length: files }, (_, file) => loader!.end(true, file)) };
  },

  /** From now on, no weights are allocated. */
  beginInspection() {
    isInspecting = true;
    dropAttempt();
  },

  /** Describes the model, and then its draft, in place of reading their weights. */
  finishInspection(_: Call, context: ContextSizes) {
    const weightBytes = loader!.weightBytes();
    const inspected = takeLoader().withoutWeights();
    model ??= inspected;
    return { info: inspected.info() as ModelInfo, weightBytes, contextBytes: inspected.contextBytes(context) };
  },

  /** Frees the headers that an earlier attempt has left. */
  dropHeaders: () => void (headers && takeHeaders().free()),

  // These three come between `beginLoad` and the first weights.
  checkGpu: (call: Call) => drive<GpuCheck>(call, loader!.checkGpu()),
  raceGpu: (call: Call) => drive<GpuRace | null>(call, loader!.race()),
  leaveGpu() {
    loader!.leaveGpu();
    releaseGpu();
  },

  /** A file has a number among those of the model, among those of its image encoder, or both. */
  writeWeights(_: Call, [file, encoderFile]: (number | undefined)[], offset: number, piece: Uint8Array<ArrayBuffer>) {
    const { length } = piece;
    loader!.write(file, encoderFile, offset, piece);
    release(piece.buffer);
    return paceUpload(length);
  },

  checksum: (_: Call, ofEncoder: boolean) => loader!.checksum(ofEncoder),
  discardWeights: () => loader!.discardWeights(),

  async finishLoad(call: Call, largestGrid: number): Promise<ModelDescription> {
    const pieces: Uint8Array[] = [];
    model = takeLoader().finish(largestGrid, (piece: Uint8Array) => pieces.push(piece));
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
      defaultContextSize: model.defaultContextSize(),
      positions: model.positions(),
      encoderId: model.encoderFingerprint(),
    };
  },

  beginDraft: dropAttempt,

  async finishDraft() {
    takeLoader().finishAsDraft(model);
    await awaitGpu();
  },
};
