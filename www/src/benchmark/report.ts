// A benchmark's result, with all that someone else needs to compare it: the model, the device and the method.

import { withoutCredentials } from "weft-llm";
import { count, rate } from "../shared/format.js";
import type { LoadedModel } from "../shared/model-picker.js";
import { GENERATED_TOKENS, PROMPT_TOKENS, type Round } from "./measure.js";

/** It holds only texts and numbers, so it outlasts its model. */
export interface Report {
  model: string;
  figures: Record<string, string>;
  setup: Record<string, string>;
  /** Why anything faster was not used. */
  notes: readonly string[];
  rounds: Round[];
}

const median = (values: number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Browsers tell little about the hardware, and each tells other things. */
function describeDevice(adapter?: GPUAdapter): Record<string, string> {
  const { userAgent, hardwareConcurrency } = navigator;
  const memory = "deviceMemory" in navigator ? `, ${String(navigator.deviceMemory)} GB of memory or more` : "";
  const info = adapter && "info" in adapter ? adapter.info : undefined;
  const gpu = [info?.vendor, info?.architecture, info?.description].filter(Boolean).join(" ");
  return {
    Device: count(hardwareConcurrency, "logical core") + memory,
    GPU: gpu || (adapter ? "unnamed" : "none that WebGPU can use"),
    Browser: userAgent,
  };
}

export function reportOf(loaded: LoadedModel, rounds: Round[], adapter?: GPUAdapter): Report {
  const { model, source, label, loadSeconds, downloaded } = loaded;
  const { backend, simd, threads, notes } = model.runtime;
  return {
    model: label,
    figures: {
      [downloaded ? "Download and load" : "Load"]: `${loadSeconds.toFixed(2)} s`,
      [`Prefill of ${PROMPT_TOKENS}`]: rate(median(rounds.map(({ prefill }) => prefill))),
      [`Generation of ${GENERATED_TOKENS}`]: rate(median(rounds.map(({ generation }) => generation))),
      "Back end": backend === "cpu" ? `cpu, ${simd}` : backend,
      Threads: String(threads),
    },
    setup: {
      Model: `${label} (${model.info.architecture}, ${count(model.info.parameterCount, "parameter")})`,
      Source: typeof source === "string" ? withoutCredentials(source) : "a local file",
      ...describeDevice(adapter),
      Date: new Date().toISOString().slice(0, 10),
    },
    notes,
    rounds,
  };
}

/** The report as plain text, for an issue or a message. */
export function textOf({ setup, figures, notes, rounds }: Report): string {
  const lines = (facts: Record<string, string>) => Object.entries(facts).map(([name, value]) => `${name}: ${value}`);
  const ofRounds = rounds.map(
    ({ prefill, generation }, index) => `Round ${index + 1}: prefill ${rate(prefill)}, generation ${rate(generation)}`,
  );
  const parts = [["Weft benchmark"], lines(setup), lines(figures), ofRounds, notes.map((note) => `Note: ${note}`)];
  return parts.flatMap((part) => (part.length > 0 ? `${part.join("\n")}\n` : [])).join("\n");
}
