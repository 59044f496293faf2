// Of 300 schemas from zod and pydantic, and 40 from TypeBox, nearly all must be enforced, and none wrongly. A grammar is
// wrong if it forbids the schema's example, or allows what ajv refuses: among changes to that example, or on a walk.

import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import Ajv7 from "ajv";
import Ajv2019 from "ajv/dist/2019.js";
import Ajv2020 from "ajv/dist/2020.js";
import addFormats from "ajv-formats";
import { conclude, tryGrammar } from "../../support/schemas/grammars.mjs";
import { withPackages } from "../support/python.mjs";
import { GENERATED } from "./zod.mjs";

const env = withPackages("pydantic[email]==2.14.4");
const pydantic = JSON.parse(execFileSync("python3", [fileURLToPath(new URL("models.py", import.meta.url))], { env }));

/** zod writes patterns such as `\_`, which only parse without the flag `u`. */
function regExp(pattern) {
  try {
    return new RegExp(pattern, "u");
  } catch {
    return new RegExp(pattern);
  }
}

function validatorOf(generator, schema) {
  const Ajv = { "zod 3": Ajv7, TypeBox: Ajv2019 }[generator] ?? Ajv2020;
  const ajv = new Ajv({
    strict: false,
    validateSchema: false,
    multipleOfPrecision: 9,
    logger: false,
    code: { regExp },
  });
  // OpenAPI 3.0's word, which OpenAI's helper also writes where ajv does not take it.
  const restated = JSON.parse(JSON.stringify(schema), (_, part) => {
    if (part?.nullable !== true) return part;
    return { anyOf: [{ ...part, nullable: undefined }, { type: "null" }] };
  });
  return addFormats(ajv).compile(restated);
}

/** Copies of a value, each with one part changed, added or left out. */
function changesOf(value) {
  const others = [null, true, 0, -1e9, 0.3, "", "?", [], {}];
  if (typeof value === "string") return [...others, `${value} `, `.${value}`, value.slice(1), value.toUpperCase()];
  if (typeof value === "number") return [...others, value + 1, value - 1, -value];
  if (typeof value !== "object" || value === null) return others;
  const entries = Object.entries(value);
  const rebuilt = (entries) => (Array.isArray(value) ? entries.map(([, item]) => item) : Object.fromEntries(entries));
  return [
    ...entries.flatMap(([key, item], at) => changesOf(item).map((other) => entries.with(at, [key, other]))),
    ...entries.map((_, at) => entries.toSpliced(at, 1)),
    [...entries, ["further", entries.at(0)?.[1] ?? 1]],
  ].map(rebuilt);
}

const complaints = [];
const enforced = {};
for (const [generator, cases] of Object.entries({ ...GENERATED, pydantic })) {
  enforced[generator] = 0;
  for (const [seed, { schema, value }] of cases.entries()) {
    const fits = validatorOf(generator, schema);
    const texts = [value, ...changesOf(value).filter((other) => !fits(other))].map((one) => JSON.stringify(one));
    const { refusal, read, walks } = await tryGrammar({ schema, texts, walks: 4, seed });
    if (refusal) {
      console.error(`${generator} ${seed} is refused: ${refusal.slice(0, 150)}`);
      continue;
    }
    enforced[generator]++;
    const complain = (complaint) => complaints.push(`${generator} ${seed}, ${JSON.stringify(schema)}: ${complaint}`);
    if (read[0] === null) complain(`forbids ${texts[0]}`);
    for (const json of [...read.slice(1), ...walks.map(({ json }) => json)]) {
      if (json !== null && !fits(JSON.parse(json))) complain(`allows ${json}`);
    }
  }
  console.error(`${generator}: ${enforced[generator]} of ${cases.length} are enforced`);
}
const total = enforced["zod 3"] + enforced["zod 4"] + enforced.pydantic;
if (total < 0.95 * 300 || enforced.TypeBox < 0.95 * 40) complaints.push("too few schemas are enforced");
conclude(complaints);
