// Which way a text is written.

const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]/u;
/** A tag or a control token, such as `<|im_end|>`, is no word of any language. */
const TAG = /<[^\s<>]+>/g;
/** So much of a text's start decides, which keeps each keystroke in a long text cheap. */
const SAMPLE_LENGTH = 1000;

/**
 * Goes by the majority of the words. `dir="auto"` goes by the first letter, and so lays out an Arabic sentence from the
 * left if it begins with "Python". A tie goes to the right, as such texts borrow far more words than they lend.
 */
export function directionOf(text: string): "ltr" | "rtl" {
  const words =
    text
      .slice(0, SAMPLE_LENGTH)
      .replaceAll(TAG, " ")
      .match(/[\p{L}\p{M}]+/gu) ?? [];
  const fromRight = words.filter((word) => RIGHT_TO_LEFT.test(word)).length;
  return fromRight > 0 && 2 * fromRight >= words.length ? "rtl" : "ltr";
}
