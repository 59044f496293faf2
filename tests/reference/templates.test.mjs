// Published chat templates against Python's jinja2, live.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { REF } from "../../../shared/tools/oracle.mjs";
import { loadTiny } from "../api/support.mjs";
import { CONVERSATIONS, SYSTEM_MESSAGES, TOOLS, VARIABLES } from "./conversations.mjs";

const TEMPLATES = new URL("../../../shared/data/templates/", import.meta.url);
const JINJA = "jinja2==3.1.6";
const packages = join(REF, JINJA.replace("==", "-"));
if (!existsSync(join(packages, "jinja2"))) {
  execFileSync("python3", ["-m", "pip", "install", "--quiet", "--target", packages, JINJA]);
}

function renderInPython(cases) {
  const options = { input: JSON.stringify(cases), env: { ...process.env, PYTHONPATH: packages }, maxBuffer: Infinity };
  return JSON.parse(execFileSync("python3", [fileURLToPath(new URL("render.py", import.meta.url))], options));
}

const model = await loadTiny();
after(() => model.dispose());

/** The arguments of calls become text. */
const asOpenAiSends = (messages) =>
  JSON.parse(JSON.stringify(messages, (key, value) => (key === "arguments" ? JSON.stringify(value) : value)));

async function renderInWeft(template, { messages, tools, add_generation_prompt: opensTurn, ...variables }) {
  const options = { template, tools, variables, ending: opensTurn ? "new-turn" : "none" };
  try {
    return await model.detokenize(await model.tokenizeChat(asOpenAiSends(messages), options), { special: true });
  } catch (error) {
    assert.equal(error.code, "invalid-argument", error.message);
    return null;
  }
}

const CASES = Object.entries(CONVERSATIONS).flatMap(([name, turns]) =>
  SYSTEM_MESSAGES.flatMap((system) =>
    [undefined, TOOLS].flatMap((tools) =>
      VARIABLES.map((more, index) => ({
        name: `${name}, ${system.length} system messages, ${tools?.length ?? 0} tools, variables ${index}`,
        variables: {
          messages: [...system, ...turns],
          tools,
          add_generation_prompt: turns.at(-1).role !== "assistant",
          bos_token: "<s>",
          eos_token: "</s>",
          ...more,
        },
      })),
    ),
  ),
);

/** Where null for a content makes jinja2 fail or print it, Weft is to give what jinja2 makes of an empty one. */
function expectedOf(template) {
  const emptied = (messages) => messages.map((message) => ({ ...message, content: message.content ?? "" }));
  const texts = renderInPython(
    CASES.flatMap(({ variables }) => [
      [template, variables],
      [template, { ...variables, messages: emptied(variables.messages) }],
    ]),
  );
  const nulls = (text) => text.split(/null|None/).length;
  return CASES.map((_, index) => {
    const [asGiven, empty] = texts.slice(2 * index);
    return asGiven === null || nulls(asGiven) > nulls(empty) ? empty : asGiven;
  });
}

for (const file of readdirSync(TEMPLATES)) {
  test(`${file} renders as in jinja2`, async (t) => {
    const template = readFileSync(new URL(file, TEMPLATES), "utf8");
    const expected = expectedOf(template);
    const rendered = expected.filter((text) => text !== null).length;
    assert.ok(rendered > CASES.length / 4);
    for (const [index, { name, variables }] of CASES.entries()) {
      assert.equal(await renderInWeft(template, variables), expected[index], name);
    }
    t.diagnostic(`${CASES.length} cases, of which the template refuses ${CASES.length - rendered}`);
  });
}
