// Five clips of a LibriVox reading, from Debian's pocketsphinx-testdata, and what `transformers` made of them.

import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { samplesOf } from "../../support/sound.mjs";
import { keptFolder } from "./python.mjs";

export const REAL_WHISPERS = ["whisper-tiny", "whisper-base", "whisper-tiny.en"];
export const ANSWERS = new URL("../answers/whisper.json", import.meta.url);
export const PROMPT = "Sense and Sensibility: Mr. Dashwood, Elinor";

const unpacked = keptFolder("pocketsphinx-testdata", (cwd) => {
  execFileSync("apt-get", ["update", "-qq"]);
  execFileSync("apt-get", ["download", "-qq", "-o", "APT::Sandbox::User=root", "pocketsphinx-testdata"], { cwd });
  execFileSync("dpkg", ["--extract", readdirSync(cwd)[0], "."], { cwd });
});
const folder = join(unpacked, "usr/share/pocketsphinx/test/data/librivox");

export const CLIPS = Array.from(
  readFileSync(join(folder, "transcription"), "utf8").matchAll(/<s> (.+) <\/s> \((.+)\)/g),
  ([, transcript, name]) => {
    const file = readFileSync(join(folder, `${name}.wav`));
    return { file, samples: samplesOf(file), transcript };
  },
);
