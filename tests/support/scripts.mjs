// Texts in ten scripts, and what must hold for the slices of any text.

import assert from "node:assert/strict";
import { times } from "./numbers.mjs";
import { seeded } from "./random.mjs";

export const TEN_SCRIPTS = [
  "Le tisserand croise les fils à la main.",
  "Ткач переплетает нити вручную.",
  "Ο υφαντής πλέκει τα νήματα με το χέρι.",
  "ينسج الحائك الخيوط بيده.",
  "האורג שוזר את החוטים ביד.",
  "बुनकर हाथ से धागे बुनता है।",
  "ช่างทอผ้าสานเส้นด้ายด้วยมือ",
  "织工用手编织丝线。",
  "はたおりは ｶﾀｶﾀ とおとをたてます。",
  "직공이 손으로 실을 엮는다.",
];

const ODD_WORDS = [
  "👩‍👩‍👧‍👦",
  "🇳🇴🇸🇪",
  "e\u0301\u0323",
  "𠮷𠮷",
  "3.14",
  "e.g.",
  "x".repeat(70),
  "<|im_end|>",
  "[SEP]",
  "\u200b",
];
const GAPS = [" ", " ", "", "\n", "\r\n", "\n\n", "\r\n\r\n", "\t", "\u3000", "\u00a0", "   "];

/** Sentences of one script, whole or cut short, with what real documents have between them. */
export function seededText(script, seed, sentences) {
  const [random, characters] = [seeded(seed), [...TEN_SCRIPTS[script]]];
  const piece = () =>
    random.int(8) ? characters.slice(0, 1 + random.int(3 * characters.length)).join("") : random.pick(ODD_WORDS);
  return times(sentences, () => random.pick(GAPS) + piece()).join("");
}

/** Each slice is exact, well-formed and within its limit, and together they lose nothing but white space. */
export async function assertSplits(model, text, { maxTokens, overlap }) {
  const slices = await model.splitText(text, { maxTokens, overlap });
  const counts = (await Promise.all(slices.map((slice) => model.tokenize(slice.text)))).map(({ length }) => length);
  let [latest, covered] = [-1, 0];
  for (const [index, { text: own, start, end, tokenCount }] of slices.entries()) {
    assert.equal(own, text.slice(start, end));
    assert.ok(own.isWellFormed() && own === own.trim() && start > latest && end > covered, JSON.stringify(own));
    assert.ok(tokenCount === counts[index] && tokenCount <= maxTokens, `${tokenCount} tokens`);
    assert.ok(text.slice(covered, start).trim() === "" && (overlap > 0 || start >= covered));
    [latest, covered] = [start, end];
  }
  assert.equal(text.slice(covered).trim(), "");
  return slices;
}
