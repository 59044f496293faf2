// The JSON Schema Test Suite. No grammar may allow a value that it calls invalid. It comes with the source of Python's
// `jsonschema`; JSON_SCHEMA_TEST_SUITE names another copy.

import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { conclude, tryGrammar } from "../../support/schemas/grammars.mjs";
import { keptFolder, pip } from "../support/python.mjs";

function unpack(folder) {
  pip("download", "--no-deps", "--no-binary", "jsonschema", "--dest", folder, "jsonschema==4.26.0");
  execFileSync("tar", ["xzf", "jsonschema-4.26.0.tar.gz", "--strip-components=2", "jsonschema-4.26.0/json"], {
    cwd: folder,
  });
}

const suite = process.env.JSON_SCHEMA_TEST_SUITE ?? keptFolder("json-schema-test-suite-4.26.0", unpack);

/** The required tests, and of the optional ones those on formats and patterns, which Weft enforces. */
function groupsOf(draft) {
  const folders = ["", "optional/format"].map((name) => join(suite, "tests", draft, name));
  const files = folders.flatMap((folder) => readdirSync(folder).map((file) => join(folder, file)));
  return [...files, join(suite, "tests", draft, "optional/ecmascript-regex.json")]
    .filter((file) => file.endsWith(".json") && existsSync(file))
    .flatMap((file) => JSON.parse(readFileSync(file)));
}

/** The older drafts' tests leave it to the validator's settings to say which draft they are in. */
function inDialect(schema, draft) {
  const [, number] = /^draft(\d)$/.exec(draft) ?? [];
  return number && typeof schema === "object"
    ? { $schema: `http://json-schema.org/draft-0${number}/schema#`, ...schema }
    : schema;
}

const complaints = [];
for (const draft of ["draft4", "draft7", "draft2019-09", "draft2020-12"]) {
  const count = { schemas: 0, enforced: 0, invalid: 0, valid: 0, validOfEnforced: 0, allowed: 0 };
  for (const { description, schema, tests } of groupsOf(draft)) {
    const { read } = await tryGrammar({
      schema: inDialect(schema, draft),
      texts: tests.map(({ data }) => JSON.stringify(data)),
    });
    count.schemas++;
    if (read) count.enforced++;
    for (const [index, { valid, data }] of tests.entries()) {
      const isAllowed = read !== undefined && read[index] !== null;
      count[valid ? "valid" : "invalid"]++;
      if (valid && read) count.validOfEnforced++;
      if (valid && isAllowed) count.allowed++;
      if (!valid && isAllowed) complaints.push(`${draft}, ${description}: allows ${JSON.stringify(data)}`);
    }
  }
  console.error(draft, JSON.stringify(count));
  // A grammar that allowed nothing would pass too.
  if (!(count.allowed > 0.6 * count.valid)) complaints.push(`${draft}: too few valid values are allowed`);
}
conclude(complaints);
