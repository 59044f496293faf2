// What the chat API costs over bare decoding, what speculation gains, and how soon a stop takes effect.

import { figure, printTable, ratio } from "../report.mjs";
import { alternate, median } from "../rounds.mjs";
import { PASSAGE } from "../workload.mjs";
import { rowsByThreads } from "./compare.mjs";

const TOKENS = 96;
const TEXT = { type: "string" };
const CRAFT = {
  type: "object",
  properties: { name: TEXT, century: { type: "integer" }, description: TEXT, tools: { type: "array", items: TEXT } },
  required: ["name", "century", "description", "tools"],
};

const ask = (content, more) => ({ messages: [{ role: "user", content }], seed: 1, max_tokens: TOKENS, ...more });
const ORDINARY = ask("Explain how people first learnt to weave cloth, and why it mattered.", { ignore_eos: true });
const STRUCTURED = ask("Describe some old crafts, such as weaving and pottery, in JSON.", {
  response_format: { type: "json_schema", json_schema: { schema: { type: "array", items: CRAFT, minItems: 8 } } },
});
const COPYING = ask(`Repeat this text word for word:\n\n${PASSAGE}`, { temperature: 0 });

const STOPS = { prompt: { promptLength: 2000, afterMs: 300 }, reply: { promptLength: 1, afterMs: 300 } };

export async function chat(run) {
  const { arena, file, rounds = 5 } = run;
  const rows = await rowsByThreads(run, async (threads) => {
    const { call } = await arena.page("chat", file);
    await call("load", { threads });
    const turns = {
      schema: () => call("reply", { ...STRUCTURED, speculate: false }),
      bare: () => call("bare", ORDINARY),
      ordinary: () => call("reply", { ...ORDINARY, speculate: false }),
      ordinaryAhead: () => call("reply", ORDINARY),
      copying: () => call("reply", { ...COPYING, speculate: false }),
      copyingAhead: () => call("reply", COPYING),
      stopPrompt: () => call("stop", STOPS.prompt),
      stopReply: () => call("stop", STOPS.reply),
    };
    await alternate(1, { schema: turns.schema, bare: turns.bare });
    const series = await alternate(rounds, turns);
    const over = (ours, theirs) => ratio(series(ours, "rate"), series(theirs, "rate"));
    const speculation = (name) => {
      const ahead = `${name}Ahead`;
      if (new Set([...series(name, "text"), ...series(ahead, "text")]).size > 1) throw new Error("the texts differ");
      return `${over(ahead, name)}, ${median(series(ahead, "accepted"))} of ${median(series(ahead, "drafted"))} right`;
    };
    const slowest = (name) => figure(1000 * Math.max(...series(name, "seconds")));
    return {
      "Bare, tokens/s": figure(median(series("bare", "rate"))),
      "Chat / bare": over("ordinary", "bare"),
      "Schema / bare": over("schema", "bare"),
      "Speculation, copying": speculation("copying"),
      "Speculation, ordinary": speculation("ordinary"),
      "Stop in a prompt / a reply, ms": `${slowest("stopPrompt")} / ${slowest("stopReply")}`,
    };
  });
  const note =
    `${file.name}. Replies of up to ${TOKENS} tokens, streamed to the page. The first two ratios are without ` +
    "speculation. A stop is the slowest round's time from an abort until a further request has its first token.";
  printTable("Chat", note, rows);
}
