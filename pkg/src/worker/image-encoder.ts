// Runs a model's image encoder.

import type { Tile } from "../shared/protocol.js";
import { allocateFloats, type Call, drive } from "./call.js";
import { requireHeap } from "./instance.js";
import { model } from "./model.js";

export const imageEncoderMethods = {
  /** Returns a tile's vectors, and counts its progress in those. */
  async encodeTile(call: Call, [pixels, width, rows, columns]: Tile, levels: Float32Array, vectorSize: number) {
    requireHeap("the picture", pixels.length);
    const count = rows * columns;
    const vectors = allocateFloats(count * vectorSize);
    let reported = 0;
    const report = (share: number) => {
      const done = Math.floor(share * count);
      if (done > reported && done < count) call.report((reported = done), count);
    };
    await drive(call, model.encodeTile(pixels, width, levels, vectors, report));
    call.report(count, count);
    call.transfer.push(vectors.buffer);
    return vectors;
  },
};
