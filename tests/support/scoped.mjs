// Things that last as long as the test `t`.

import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { loadModel } from "weft-llm";
import "./private-cache.mjs";

export async function loadFor(t, source, options) {
  const model = await loadModel(source, { threads: 1, ...options });
  t.after(() => model.dispose());
  return model;
}

/** A temporary folder. `files` maps names to contents. */
export async function folderFor(t, files = {}) {
  const folder = await mkdtemp(join(tmpdir(), "weft-"));
  t.after(() => rm(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    await mkdir(dirname(join(folder, name)), { recursive: true });
    await writeFile(join(folder, name), content);
  }
  return folder;
}
