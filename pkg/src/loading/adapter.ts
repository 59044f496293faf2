// Reads an adapter or a control vector into the engine of a model that is running.

import type { ReadAdapter } from "../engine/adapters.js";
import { WeftError } from "../shared/errors.js";
import { unlessAborted } from "../shared/job.js";
import { ADAPTER_CONFIG } from "../sources/checkpoint.js";
import { parseHeaders } from "../sources/request.js";
import { checkSource } from "../sources/resolve.js";
import type { Reading } from "./attempt.js";
import type { Platform } from "./platform.js";
import { readSource } from "./read.js";
import { readHeader, reportLoaded, streamFiles, type WeightFile } from "./weights.js";

/** `usual` has the options of the model's own load, which hold unless a call gives others. */
export function adapterReader(platform: Platform, usual: { hubUrl?: string; cache: boolean }): ReadAdapter {
  return (given, { hubUrl = usual.hubUrl, cache = usual.cache, headers }, isControlVector) => {
    // It is read again after a GPU has failed, when a relative address may lead elsewhere.
    const [source, here] = [checkSource("the source", given), { ...platform, locate: platform.locateFromHere() }];
    const options = { hubUrl, cache, headers: Object.fromEntries(parseHeaders(headers)), purpose: "adapter" as const };

    return async ({ call }, id, job, checksum) => {
      const [handles, attempts] = [new Set<number>(), [] as Promise<unknown>[]];

      async function fill(reading: Reading) {
        const { readers, checkpoint } = await reading.open();
        const [[reader], settings] = [readers, checkpoint?.documents[ADAPTER_CONFIG]];
        const { name } = reader.file;
        if (isControlVector && checkpoint)
          throw new WeftError("invalid-model", `${name} is an adapter; give it to loadAdapter`);
        if (!checkpoint && name.endsWith(".safetensors")) {
          throw new WeftError("invalid-model", `${name} needs its ${ADAPTER_CONFIG}; give both files, or their folder`);
        }
        let [handle, end] = [0, 0];
        await readHeader(reader, async (start) => {
          const opened = await call("openAdapter", [name, start, settings, isControlVector], {
            transfer: [start.buffer],
          });
          if (typeof opened === "number") return opened;
          handles.add((handle = opened.handle));
          end = opened.end;
          return 0;
        });
        const files: WeightFile[] = [{ reader, end, numbers: [] }];
        await streamFiles(files, reading.report, (_, __, piece) =>
          call("writeAdapter", [handle, piece], { transfer: [piece.buffer] }),
        );
        reportLoaded(files, reading.report);
        const facts = await call("adapterFacts", [handle]);
        await reading.confirm(facts.checksum);
        return { handle, facts: { ...facts, checksum: facts.checksum + (settings ?? "") } };
      }

      try {
        const reading = { ...options, ...job, keepsStored: checksum !== undefined };
        const { handle, facts } = await readSource(here, source, reading, (reading) => {
          const filled = fill(reading);
          attempts.push(filled);
          return unlessAborted(filled, reading.signal);
        });
        if (checksum && checksum !== facts.checksum)
          throw new WeftError("invalid-model", "the adapter has changed at its source");
        handles.delete(handle);
        return { ...facts, vectors: await call("finishAdapter", [handle, id]) };
      } finally {
        // An attempt that was aborted may still be writing.
        void Promise.allSettled(attempts).then(() =>
          Promise.allSettled([...handles].map((handle) => call("dropAdapter", [handle]))),
        );
      }
    };
  };
}
