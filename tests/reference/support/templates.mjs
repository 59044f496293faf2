// Published chat templates, as pairs of a file's name and its text. TEMPLATES names a further folder of them.

import { readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";

const shared = (name) => fileURLToPath(new URL(`../../../../shared/data/${name}`, import.meta.url));

export const TEMPLATES = [shared("templates"), shared("newer-templates")]
  .concat(process.env.TEMPLATES ?? [])
  .flatMap((folder) =>
    readdirSync(folder)
      .filter((name) => name.endsWith(".jinja"))
      .map((name) => [`${basename(folder)}/${name}`, readFileSync(join(folder, name), "utf8")]),
  );
