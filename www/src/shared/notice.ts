// What a page tells a visitor when something has ended or failed, and what it offers them next.

import { WeftError } from "weft-llm";

/** Something to do next, which is shown as a button. */
export interface Step {
  label: string;
  take: () => unknown;
}

export interface Notice {
  /** One or two sentences, in a visitor's words. */
  text: string;
  isError?: boolean;
  /** The words of the package or the browser, for those who unfold them. */
  details?: string;
  steps?: Step[];
}

/** A failure whose message was written for a visitor. */
export class Problem extends Error {
  constructor(
    message: string,
    readonly options: { steps?: Step[]; cause?: unknown } = {},
  ) {
    super(message, options);
  }
}

export const codeOf = (error: unknown): WeftError["code"] | undefined =>
  error instanceof WeftError ? error.code : undefined;

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** After these failures a model answers no further call. */
export const endsModel = (error: unknown): boolean =>
  ["device-lost", "internal", "disposed"].includes(codeOf(error) ?? "");

function meaningOf(error: unknown): string {
  if (endsModel(error)) return "The model has stopped working.";
  switch (codeOf(error)) {
    case "out-of-memory":
      return "There is not enough memory. Close other tabs, or choose a smaller model.";
    case "context-full":
      return "That is more text than the model can read at once.";
    case "invalid-model":
      return "This model's file is damaged.";
    case "unsupported":
      return messageOf(error).includes("no chat template")
        ? "This model was not made for chat. Look for its “Instruct” version, or try it in the explorer."
        : "This model cannot do that.";
    default:
      return "That did not work.";
  }
}

/** `cause` is the failure behind the words, if there is one. */
export function errorNotice(text: string, cause?: unknown, steps?: Step[]): Notice {
  return { text, isError: true, details: cause === undefined ? undefined : messageOf(cause), steps };
}

/** Puts any failure into a visitor's words. `steps` are offered unless the failure brings its own. */
export function noticeOf(error: unknown, steps?: Step[]): Notice {
  if (!(error instanceof Problem)) return errorNotice(meaningOf(error), error, steps);
  return errorNotice(error.message, error.cause, error.options.steps ?? steps);
}
