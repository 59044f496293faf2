// Importing this gives the process, and those that it starts, an empty model cache in place of the user's.

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const folder = mkdtempSync(join(tmpdir(), "weft-cache-"));
process.env.WEFT_MODEL_CACHE = folder;
process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
