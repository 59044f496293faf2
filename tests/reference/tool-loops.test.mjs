// Each published template gets through a call, its result and the answer.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { loadModel } from "weft-llm";
import { user } from "../support/chat.mjs";
import { untiedFile } from "../support/models/tiny-model.mjs";
import { TOOLS } from "../support/schemas/forced-call.mjs";
import { assertFits } from "../support/schemas/validate.mjs";
import { TEMPLATES } from "./support/templates.mjs";

const model = await loadModel(untiedFile({ trainedContext: 16_384 }), { threads: 1, context: { contextSize: 16_384 } });
after(() => model.dispose());

for (const [name, chat_template] of TEMPLATES) {
  test(name, async () => {
    const request = { chat_template, tools: TOOLS, reasoning_effort: "none", seed: 1 };
    const ask = async (messages, fields) =>
      (await model.chat.completions.create({ ...request, messages, ...fields })).choices[0];
    const asked = [
      { role: "system", content: "Be brief." },
      { role: "developer", content: "Be kind." },
      user("Plan Oslo."),
    ];
    const forced = { tool_choice: { type: "function", function: { name: "plan" } } };

    const { message, finish_reason } = await ask(asked, { ...forced, max_tokens: 600 });
    assert.equal(finish_reason, "tool_calls");
    const [{ id, function: call }] = message.tool_calls;
    assertFits(TOOLS[0].function.parameters, call.arguments);

    const answered = [...asked, message, { role: "tool", tool_call_id: id, content: "Booked." }];
    const body = JSON.stringify({ ...request, messages: answered });
    const { prompt } = await (await model.fetch("/apply-template", { method: "POST", body })).json();
    assert.match(
      prompt,
      new RegExp(
        `Be brief.*Be kind.*Plan Oslo.*plan.*days\\W{1,20}.{0,40}${JSON.parse(call.arguments).days}.*Booked`,
        "s",
      ),
    );
    const answer = await ask(answered, { tool_choice: "none", max_tokens: 5, ignore_eos: true });
    assert.ok(answer.message.content);
    await ask([...answered, answer.message, user("Thanks.")], { max_tokens: 0 });

    // A call that was cut short is history too.
    const cut = await ask(asked, { ...forced, max_tokens: 80 });
    await ask([...asked, cut.message, user("Again.")], { max_tokens: 0 });
  });
}
