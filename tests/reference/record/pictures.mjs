// Records what `transformers` answers about pictures: the tiny models, and with the argument "real" SmolVLM-256M.
// $PYTHON needs PyTorch, torchvision, Pillow and `transformers` 5.

import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { record, rowsOf } from "../../support/answers/recorded.mjs";
import { seerCheckpoint, SEERS } from "../../support/models/vision/index.mjs";
import { asRuns, PICTURE_CHATS, png, recordedEntries } from "../../support/pictures.mjs";
import { PHOTO_CHATS, photoPath, recordSmolVlm, REPLY_TOKENS, SMOLVLM } from "../support/photos.mjs";

const folder = mkdtempSync(join(tmpdir(), "weft-"));

function ask(job) {
  const options = { input: JSON.stringify(job), stdio: ["pipe", "pipe", "inherit"] };
  const printed = execFileSync(
    process.env.PYTHON ?? "python3",
    [join(import.meta.dirname, "ask-about-pictures.py")],
    options,
  );
  return JSON.parse(printed).map(({ ids, tokens, logits }) => {
    const numbers = new Float32Array(new Uint8Array(readFileSync(logits)).buffer);
    rmSync(logits);
    return { ids, tokens, rows: rowsOf(numbers, tokens.length || ids.length) };
  });
}

/** Gives each picture as the path of a file. */
const withPaths = (messages, pathOf) =>
  messages.map(({ role, content }) => ({
    role,
    content: Array.isArray(content)
      ? content.map(({ image, ...part }) => ({ ...part, path: image && pathOf(image) }))
      : content,
  }));

function recordTiny() {
  let count = 0;
  function saved(image) {
    writeFileSync(join(folder, `${++count}.png`), png(image));
    return join(folder, `${count}.png`);
  }
  const chats = Object.values(PICTURE_CHATS).map((chat) => withPaths(chat(), saved));
  const prompts = {};
  for (const name of SEERS) {
    mkdirSync(join(folder, name));
    for (const [file, content] of Object.entries(seerCheckpoint(name)))
      writeFileSync(join(folder, name, file), content);
    const answers = ask({ model: join(folder, name), chats });
    prompts[name] = answers.map(({ ids }) => asRuns(ids));
    record(
      `pictures/${name}`,
      answers.flatMap(({ rows }) => recordedEntries(rows.length).map((entry) => rows[entry])),
    );
  }
  writeFileSync(
    new URL("../../support/answers/pictures/prompts.json", import.meta.url),
    JSON.stringify(prompts, null, 2) + "\n",
  );
}

if (process.argv[2] !== "real") recordTiny();
else
  recordSmolVlm(
    ask({ model: SMOLVLM, chats: PHOTO_CHATS.map((chat) => withPaths(chat, photoPath)), newTokens: REPLY_TOKENS }),
  );
rmSync(folder, { recursive: true });
