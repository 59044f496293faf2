// Records hidden states, attention and the answers under adapters, for tests/insides and for insides.test.mjs.
// $PYTHON names a Python with PyTorch, `transformers` 5 and `peft`.

import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import * as tiny from "../../support/answers/insides.mjs";
import * as hub from "../support/hub-models.mjs";
import * as real from "../support/smollm2.mjs";

const root = mkdtempSync(join(tmpdir(), "weft-"));

function folderOf(name, files) {
  for (const [file, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name, file)), { recursive: true });
    writeFileSync(join(root, name, file), content);
  }
  return join(root, name);
}

const text = { tokens: tiny.TEXT, positions: tiny.POSITIONS };
const saved = (name) => ({ save: (rows) => tiny.recordInsides(name, rows) });
const smol = { source: real.SMOLLM2, is_decoder: true, tokens: real.SMOL_TOKENS };

const questions = [
  ...[...tiny.DECODERS, ...tiny.ENCODERS].flatMap((name) => {
    const { checkpoint, peft } = tiny.subject(name);
    const question = { source: folderOf(name, checkpoint), is_decoder: tiny.DECODERS.includes(name), ...text };
    const adapted = { ...question, adapter: folderOf(`${name}-lora`, peft), ...saved(`${name}-adapted`) };
    return [{ ...question, ...saved(name) }, ...(tiny.ADAPTED.includes(name) ? [adapted] : [])];
  }),
  ...Object.keys(tiny.SETTINGS).map((setting) => ({
    ...{ source: join(root, "llama"), is_decoder: true, ...text },
    ...{ adapter: folderOf(setting, tiny.peftWith(setting)), ...saved(`llama-${setting}`) },
  })),
  { ...smol, positions: real.SMOL_POSITIONS, save: (rows) => hub.record(real.INSIDES, rows) },
  {
    ...smol,
    positions: [-1],
    adapter: folderOf("real", real.smolAdapter().peft),
    save: (rows) => hub.record(real.ADAPTED, rows),
  },
];

const script = fileURLToPath(new URL("ask-about-insides.py", import.meta.url));
const options = { input: JSON.stringify(questions), maxBuffer: 1 << 28 };
const answers = JSON.parse(execFileSync(process.env.PYTHON ?? "python3", [script], options));
questions.forEach(({ save }, index) => save(answers[index]));
rmSync(root, { recursive: true });
