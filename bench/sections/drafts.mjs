// What a draft model gains, and what it loses on texts that do not suit it.

import { figure, printTable, ratio } from "../report.mjs";
import { alternate, median } from "../rounds.mjs";
import { PASSAGE } from "../workload.mjs";
import { rowsByThreads } from "./compare.mjs";

const ask = (content, more) => ({
  messages: [{ role: "user", content }],
  temperature: 0,
  seed: 1,
  max_tokens: 96,
  cache_prompt: false,
  ...more,
});

/** Each round takes the next request of each list. */
const QUESTIONS = [
  "Explain how people first learnt to weave cloth, and why it mattered.",
  "What should I see on a weekend in Lisbon?",
  "Why is the sky blue?",
  "Give me some tips for a job interview.",
  "How do I keep a sourdough starter alive?",
];
const TEXTS = {
  "Greedy chat": QUESTIONS.map((question) => ask(question)),
  "Chat with the default samplers": QUESTIONS.map((question) =>
    ask(question, { temperature: undefined, max_tokens: 64 }),
  ),
  "Noise, at a temperature of 5": QUESTIONS.map((question) =>
    ask(question, { temperature: 5, samplers: ["temperature"], ignore_eos: true, max_tokens: 48 }),
  ),
  "A short answer to a long prompt": [
    ask(`${PASSAGE}\n\nHow many shafts does satin need? Answer in a word.`, { max_tokens: 20 }),
  ],
};

export async function drafts(run) {
  const { arena, file, rounds = 5 } = run;
  const rows = await rowsByThreads(run, async (threads) => {
    const [drafted, alone] = [await arena.page("chat", file), await arena.page("chat", file)];
    await drafted.call("load", { threads, draft: "/draft.gguf" });
    await alone.call("load", { threads });
    for (const { call } of [drafted, alone]) await call("reply", ask("Count to ten.", { max_tokens: 24 }));
    const rows = [];
    for (const [name, requests] of Object.entries(TEXTS)) {
      const turnsOf =
        ({ call }, round = 0) =>
        () =>
          call("reply", requests[round++ % requests.length]);
      const series = await alternate(rounds, { drafted: turnsOf(drafted), alone: turnsOf(alone) });
      if (series("drafted", "text").join() !== series("alone", "text").join()) throw new Error("the texts differ");
      const total = (key) => series("drafted", key).reduce((sum, count) => sum + count);
      rows.push({
        Text: name,
        Generation: ratio(series("drafted", "rate"), series("alone", "rate")),
        "Whole request": ratio(series("alone", "seconds"), series("drafted", "seconds")),
        "Tokens/s": ["drafted", "alone"].map((each) => figure(median(series(each, "rate")))).join(" / "),
        "Guesses right": `${total("accepted")} of ${total("drafted")}`,
      });
    }
    return rows;
  });
  printTable("Drafts", `${file.name} with its draft / alone. Both look guesses up in their text too.`, rows);
}
