// What code completion does to a prompt: it heals a token that the cursor has cut, and adds the text after the cursor.

import { toArray } from "../shared/bytes.js";
import * as check from "../shared/check.js";
import type { Prompt } from "./prompts.js";
import type { PromptSource, ServedModel } from "./request.js";

/** A word that is cut short seldom falls into more tokens. */
const MOST_HEALED_TOKENS = 4;
/** No vocabulary joins this character to what follows it. */
const SEPARATOR = "☺";

/** How many of the last tokens a single token could take the place of. */
function healableCount({ vocabulary }: ServedModel, tokens: number[]): number {
  let [count, text] = [0, [] as number[]];
  for (const [nth, token] of tokens.slice(-MOST_HEALED_TOKENS).reverse().entries()) {
    const bytes = vocabulary.bytesOf(token, false);
    if (bytes.length === 0) break;
    text = [...bytes, ...text];
    if (vocabulary.hasTokenStartingWith(text, token)) count = nth + 1;
  }
  return count;
}

export async function codePrompts(
  model: ServedModel,
  given: Prompt[],
  { suffix, heals }: { suffix: string; heals: boolean },
  signal?: AbortSignal,
): Promise<PromptSource> {
  const { engine, info } = model;
  const tokenize = async (text: string, addsSpecial = false, parsesSpecial = false) =>
    toArray(await engine.preprocess("tokenize", [text, addsSpecial, parsesSpecial], signal));
  const bos = (await tokenize("", true)).slice(0, 1).filter((token) => token === info.bosToken);
  let [before, after] = [bos, [] as number[]];
  if (suffix) {
    const { fimPrefix, fimSuffix, fimMiddle } = info.specialTokens;
    if ([fimPrefix, fimSuffix, fimMiddle].includes(undefined!)) {
      check.refuseField(
        "suffix",
        `needs a model with tokens to fill in the middle, and ${info.name} has none`,
        "unsupported",
      );
    }
    // SentencePiece would put a space before the suffix.
    const own = (await tokenize(SEPARATOR + suffix)).slice((await tokenize(SEPARATOR)).length);
    [before, after] = [
      [...bos, fimPrefix],
      [fimSuffix, ...own, fimMiddle],
    ];
  }

  const [prompts, healed] = [[] as Prompt[], [] as number[][]];
  for (const prompt of given) {
    // With a suffix both texts are parts of a file, in which the spelling of a control token is only text.
    const tokens = "string" in prompt ? await tokenize(prompt.string, false, !suffix) : prompt.tokens;
    const kept = tokens.length - (heals ? healableCount(model, tokens) : 0);
    const isOpened = !suffix && ("tokens" in prompt || tokens[0] === info.bosToken);
    prompts.push({ tokens: [...(isOpened ? [] : before), ...tokens.slice(0, kept), ...after] });
    healed.push(tokens.slice(kept));
  }
  return { input: { prompts }, healed };
}
