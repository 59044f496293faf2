// Published chat templates against Python's jinja2, live.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { loadTiny } from "../support/decoding.mjs";
import { asOpenAiSends, randomConversation } from "../support/random-conversation.mjs";
import { CONVERSATIONS, SYSTEM_MESSAGES, TOOLS, VARIABLES, WORDS } from "./support/conversations.mjs";
import { SMALL_TEMPLATES } from "./support/expressions.mjs";
import { withPackages } from "./support/python.mjs";
import { TEMPLATES } from "./support/templates.mjs";

const env = withPackages("jinja2==3.1.6");

function renderInPython(cases) {
  const options = { input: JSON.stringify(cases), env, maxBuffer: Infinity };
  return JSON.parse(execFileSync("python3", [fileURLToPath(new URL("support/render.py", import.meta.url))], options));
}

const model = await loadTiny();
after(() => model.dispose());

async function renderInWeft(template, { messages, tools, add_generation_prompt: opensTurn, ...variables }) {
  const options = { template, tools, variables, ending: opensTurn ? "new-turn" : "none" };
  try {
    return await model.detokenize(await model.tokenizeChat(asOpenAiSends(messages), options), { special: true });
  } catch (error) {
    assert.ok(["invalid-argument", "unsupported"].includes(error.code), error.message);
    assert.match(error.message, /chat template/);
    return null;
  }
}

test("filters, methods and operators do what they do in jinja2", async () => {
  const messages = [{ role: "user", content: "" }];
  const expected = renderInPython(SMALL_TEMPLATES.map((template) => [template, { messages }]));
  assert.ok(!expected.includes(null));
  const actual = SMALL_TEMPLATES.map((template) => renderInWeft(template, { messages }));
  assert.deepEqual(await Promise.all(actual), expected);
});

const CASES = Object.entries(CONVERSATIONS).flatMap(([name, turns]) =>
  SYSTEM_MESSAGES.flatMap((system) =>
    [undefined, TOOLS].flatMap((tools) =>
      VARIABLES.map((more, index) => ({
        name: `${name}, ${system.length} system messages, ${tools?.length ?? 0} tools, variables ${index}`,
        words: [
          ...(system.length > 0 ? ["Be brief."] : []),
          ...(tools ? ["Looks up the"] : []),
          ...(more.documents ? ["A document."] : []),
          ...(WORDS[name] ?? []),
        ],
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

/**
 * jinja2's text for each case. Where a content of null makes jinja2 fail or print "None", Weft is to give what jinja2
 * makes of an empty content.
 */
function expectedOf(template) {
  const emptied = (messages) => messages.map((message) => ({ ...message, content: message.content ?? "" }));
  // LFM2.5's template reads reasoning from `thinking`.
  const withThinking = (messages) => messages.map((message) => ({ ...message, thinking: message.reasoning_content }));
  // Gemma 4 would drop a parameter that is named "type", so jinja2 gets it under another name.
  const renamed = JSON.parse(JSON.stringify(TOOLS).replaceAll('"type":{', '"type_":{'));
  const texts = renderInPython(
    CASES.flatMap(({ variables }) =>
      [variables.messages, emptied(variables.messages)].map((messages) => [
        template,
        { ...variables, tools: variables.tools && renamed, messages: withThinking(messages) },
      ]),
    ),
  ).map((text) => text?.replaceAll("type_", "type") ?? null);
  const nulls = (text) => text.split(/null|None/).length;
  return CASES.map((_, index) => {
    const [asGiven, empty] = texts.slice(2 * index);
    return asGiven === null || nulls(asGiven) > nulls(empty) ? empty : asGiven;
  });
}

const missing = (words, text) => words.filter((word) => !text.includes(word));
const isWhole = (words, text) => text !== null && missing(words, text).length === 0;

for (const [file, template] of TEMPLATES) {
  test(`${file} renders as in jinja2, unless that loses a part of the request`, async (t) => {
    const expected = expectedOf(template);
    const whole = CASES.filter(({ words }, index) => isWhole(words, expected[index])).length;
    assert.ok(whole >= 16);
    for (const [index, { name, words, variables }] of CASES.entries()) {
      const text = await renderInWeft(template, variables);
      if (isWhole(words, expected[index])) assert.equal(text, expected[index], name);
      else assert.ok(text === null || isWhole(words, text), name);
    }
    t.diagnostic(`${CASES.length} cases, of which jinja2 renders ${whole} whole`);
  });

  test(`${file} gets each word of 200 conversations, or they are refused`, async (t) => {
    const conversations = Array.from({ length: 200 }, (_, seed) => randomConversation(seed));
    const cases = conversations.map(({ messages, tools }) => ({ messages, tools, add_generation_prompt: true }));
    const plain = ({ role, content, ...rest }) => ({
      role: role === "developer" ? "system" : role,
      content: Array.isArray(content) ? content.map(({ text }) => text).join("\n") : (content ?? ""),
      ...rest,
    });
    const tokens = { bos_token: "<s>", eos_token: "</s>" };
    const inJinja = renderInPython(
      cases.map((one) => [template, { ...one, ...tokens, messages: one.messages.map(plain) }]),
    );
    let [refused, repaired] = [0, 0];
    for (const [seed, { words }] of conversations.entries()) {
      const text = await renderInWeft(template, cases[seed]);
      if (text === null) assert.ok(!isWhole(words, inJinja[seed]), `seed ${seed} is refused, though jinja2 has it all`);
      else assert.deepEqual(missing(words, text), [], `seed ${seed}`);
      if (text === null) refused++;
      else if (!isWhole(words, inJinja[seed])) repaired++;
    }
    t.diagnostic(`${200 - refused} whole, of which jinja2 fails on or loses a part of ${repaired}; ${refused} refused`);
  });
}
