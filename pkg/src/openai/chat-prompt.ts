// A chat's messages and pictures, and the prompt that all of them make, or the later ones.

import type { PreparedPicture } from "../engine/vision.js";
import { WeftError, withOwnPaths } from "../shared/errors.js";
import type { GivenPicture } from "../shared/pictures.js";
import { toJson } from "../shared/texts.js";
import type { AnyMessage } from "../shared/types.js";
import type { PromptSource, ServedModel } from "./request.js";

export interface ChatPrompt extends PromptSource {
  input: { chat: object };
  /** For each of its messages, the index in the request. */
  origins: number[];
  /** How many of the request's messages it lacks. */
  leftOut: number;
}

export const isSystem = ({ role }: AnyMessage): boolean => role === "system" || role === "developer";

export const pictureCount = ({ content }: AnyMessage): number =>
  Array.isArray(content) ? content.filter((part: { type?: string } | null) => part?.type === "image").length : 0;

export class Conversation {
  /** For each message, its pictures. Each is decoded when a prompt first has it. */
  readonly #pictures: { given: GivenPicture; prepared?: PreparedPicture }[][];

  /** `chat` is what `conversation` has made, and `given` has the pictures that were taken out of it. */
  constructor(
    readonly model: ServedModel,
    readonly chat: { messages: AnyMessage[]; tools?: unknown },
    given: GivenPicture[],
    readonly signal?: AbortSignal,
  ) {
    const all = given.map((given) => ({ given }));
    let end = 0;
    this.#pictures = chat.messages.map((message) => all.slice(end, (end += pictureCount(message))));
  }

  /** The prompt of the system messages, and of all messages from the index `first` on. */
  async from(first: number): Promise<ChatPrompt> {
    const [{ messages }, { vision }] = [this.chat, this.model];
    const origins = messages.flatMap((message, index) => (index >= first || isSystem(message) ? index : []));
    const pictures: PreparedPicture[] = [];
    let needed = 0;
    for (const picture of origins.flatMap((index) => this.#pictures[index])) {
      pictures.push((picture.prepared ??= await vision!.prepare(picture.given, this.signal)));
      needed += picture.prepared.words.length;
      const available = vision!.contextSize;
      if (needed < available) continue;
      const advice = "ask for less detail, or load the model with a larger context.contextSize";
      const message = `the pictures up to ${picture.given.path} take ${needed} tokens, but the context holds ${available}; ${advice}`;
      throw new WeftError("context-full", message, { param: "messages", tokens: { needed: needed + 1, available } });
    }
    const lengths = pictures.map(({ words }) => words.length);
    const chat = { ...this.chat, messages: origins.map((index) => messages[index]), pictures: vision?.inChat(lengths) };
    return { input: { chat }, pictures, origins, leftOut: messages.length - origins.length };
  }
}

export async function render({ engine }: ServedModel, { input, origins }: ChatPrompt, signal?: AbortSignal) {
  const [text, tokenCount] = await withOwnPaths(
    engine.preprocess("renderChat", [toJson("the request", input.chat)], signal),
    (path) => path.replace(/^messages\[(\d+)/, (_, index) => `messages[${origins[Number(index)]}`),
  );
  return { text, tokenCount };
}
