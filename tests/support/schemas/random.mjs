// Holds the grammars of random schemas to ajv, in replies and in each tool format. Each valid text must be allowed and
// read back, each invalid one refused, and a walk must end in a valid value. The arguments are the first seed, and the
// one after the last.

import { isDeepStrictEqual } from "node:util";
import { seeded } from "../random.mjs";
import { draw } from "./draw.mjs";
import { conclude, tryGrammar } from "./grammars.mjs";
import { ajv } from "./validate.mjs";
import { CALLS, dumps, XML_FORMATS } from "./writers.mjs";

/** In XML, a string that spells another valid value is that value, and one with a bracket first may have to be. */
function isAmbiguousInXml(value, fits) {
  return Object.entries(value).some(([key, text]) => {
    if (typeof text !== "string") return false;
    if (/^[[{]/.test(text) && !["", "x".repeat(99)].every((other) => fits({ ...value, [key]: other }))) return true;
    const other = {
      null: null,
      True: true,
      12: 12,
      "-1.5e3": -1500,
      "[1]": [1],
      '{"a":1}': { a: 1 },
      "[]": [],
      "{}": {},
    };
    const read = /^-?(0|[1-9]\d*)(\.\d+)?$/.test(text) ? Number(text) : other[text];
    return read !== undefined && fits({ ...value, [key]: read });
  });
}

/** A schema of which ajv accepts some value, with the texts for each target. */
function drawCase(random) {
  for (;;) {
    const { schema, $defs, value, isObject } = draw(random);
    const validate = ajv.compile({ ...schema, $defs });
    const drawn = Array.from({ length: 12 }, value);
    const distinct = [...new Map(drawn.map((value) => [JSON.stringify(value), value])).values()];
    const valid = distinct.filter((value) => validate(value)).slice(0, 3);
    if (!valid.length) continue;
    const values = [...valid, ...distinct.filter((value) => !validate(value)).slice(0, 2)];

    const indent = random.pick([undefined, undefined, 2, 4, 10]);
    const spellings = [(value) => JSON.stringify(value, null, indent), (value) => dumps(value, indent)];
    const target = (schema, fits, values, write) => ({
      schema: { ...schema, $defs },
      fits,
      texts: values.flatMap((value) =>
        spellings.map((json) => ({ text: write(value, json), value, isValid: fits(value) })),
      ),
    });
    const targets = { reply: target(schema, validate, values, (value, json) => json(value)) };

    const wrapped = { properties: { value: schema }, required: ["value"], additionalProperties: false };
    const fits = isObject ? validate : (call) => Object.keys(call).join() === "value" && validate(call.value);
    const calls = isObject ? values : values.map((value) => ({ value }));
    for (const [name, write] of Object.entries(CALLS)) {
      // XML would take many a wrong value for a string, or the other way round.
      const usable = calls.filter(
        (call) => !XML_FORMATS.includes(name) || (fits(call) && !isAmbiguousInXml(call, fits)),
      );
      targets[name] = target(isObject ? schema : wrapped, fits, usable, write);
    }
    return targets;
  }
}

function* complaintsOf({ fits, texts }, { refusal, read, walks }) {
  if (refusal) return yield refusal;
  const same = (json, value) => isDeepStrictEqual(JSON.parse(json), JSON.parse(JSON.stringify(value)));
  for (const [index, { text, value, isValid }] of texts.entries()) {
    if (isValid !== (read[index] !== null)) yield `${isValid ? "forbids" : "allows"} ${text}`;
    else if (isValid && !same(read[index], value)) yield `reads ${text} as ${read[index]}`;
  }
  for (const { json, text } of walks) {
    if (json === null) yield `does not end: ${text.slice(0, 300)}`;
    else if (!fits(JSON.parse(json))) yield `a walk gives ${json} from ${text}`;
  }
}

const complaints = [];
for (let seed = Number(process.argv[2]); seed < Number(process.argv[3]); seed++) {
  for (const [format, target] of Object.entries(drawCase(seeded(seed)))) {
    const { schema, texts } = target;
    const result = await tryGrammar({ schema, format, texts: texts.map(({ text }) => text), walks: 1, seed });
    for (const complaint of complaintsOf(target, result)) {
      complaints.push(`seed ${seed}, ${format}, ${JSON.stringify(schema)}: ${complaint}`);
    }
  }
}
conclude(complaints);
