// Records what `transformers` answers about sound: the seeded Whispers, and with the argument "real" the published ones.
// $PYTHON needs PyTorch, `transformers` 5 and `openai-whisper`.

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { record } from "../../support/answers/recorded.mjs";
import { HEARD_ROWS, HEARD_TOKENS, MAGNIFICATION, RECORDED_FRAMES, SOUNDS } from "../../support/answers/speech.mjs";
import { whisperCheckpoint, WHISPERS } from "../../support/models/whisper.mjs";
import { ANSWERS, CLIPS, PROMPT, REAL_WHISPERS } from "../support/clips.mjs";

const folder = mkdtempSync(join(tmpdir(), "weft-"));

function ask(model, sounds, job) {
  const paths = sounds.map((_, nth) => join(folder, `${nth}.f32`));
  sounds.forEach((samples, nth) => writeFileSync(paths[nth], samples));
  const options = { input: JSON.stringify({ model, sounds: paths, ...job }), stdio: ["pipe", "pipe", "inherit"] };
  const script = join(import.meta.dirname, "ask-about-speech.py");
  return JSON.parse(execFileSync(process.env.PYTHON ?? "python3", [script], options));
}

function recordSeeded(name) {
  const model = mkdtempSync(join(folder, name));
  for (const [file, content] of Object.entries(whisperCheckpoint(WHISPERS[name])))
    writeFileSync(join(model, file), content);
  const answers = ask(model, SOUNDS, { tokens: HEARD_TOKENS, rows: HEARD_ROWS, frames: RECORDED_FRAMES });
  const rows = (what) => answers.flatMap((answer) => answer[what]);
  for (const what of ["logits", "attention"]) record(`speech/${name}-${what}`, rows(what));
  const frames = rows("frames").map((frame) => frame.map((value) => MAGNIFICATION * value));
  record(`speech/spectrogram-${frames[0].length}`, frames);
}

if (process.argv[2] !== "real") Object.keys(WHISPERS).forEach(recordSeeded);
else {
  const sounds = CLIPS.map(({ samples }) => samples);
  const answers = REAL_WHISPERS.map((name) => [name, ask(`openai/${name}`, sounds, { prompt: PROMPT })]);
  writeFileSync(ANSWERS, JSON.stringify(Object.fromEntries(answers), null, 2) + "\n");
}
rmSync(folder, { recursive: true });
