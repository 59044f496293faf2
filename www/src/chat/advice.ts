// What the chat page says when a reply or the storage has met a limit, and the steps that lead on from there.

import { WeftError } from "weft-llm";
import { codeOf, errorNotice, type Notice, noticeOf, Problem, type Step } from "../shared/notice.js";
import type { Chat, Failure } from "./chat.js";
import { type Answer, pathTo, picturesOf, type Turn } from "./conversation.js";

/** A larger context leaves at least this share of the conversation's length for the reply. */
const ROOM_FOR_REPLY = 0.5;

const openSettings = (chat: Chat): Step => ({
  label: "Open the settings",
  take: () => (chat.showsSettings.value = true),
});

/** Offers to answer again in a context with room for more than `tokens`, if the model can have one. */
function largerContext(chat: Chat, question: string, tokens: number): Step[] {
  const [loaded, conversation] = [chat.picker.loaded.value, chat.openId.value];
  if (!loaded) return [];
  const wanted = 2 ** Math.ceil(Math.log2(tokens * (1 + ROOM_FOR_REPLY)));
  const size = Math.min(wanted, loaded.model.info.trainedContextSize);
  if (size <= tokens) return [];
  const again = () => chat.regenerate(question, conversation);
  if (size <= loaded.model.runtime.contextSize) return [{ label: "Write it again", take: again }];
  const take = async () => (await chat.picker.load(loaded.source, { contextSize: String(size) })) && again();
  return [{ label: `Make room for ${size.toLocaleString("en")} tokens`, take }];
}

/** The ways out of a context that one message, or one reply, has filled. */
function waysToRoom(chat: Chat, questionId: string, tokens = Infinity): Step[] {
  const question = pathTo(chat.conversation.value!, questionId).at(-1)!;
  return [...largerContext(chat, questionId, tokens), { label: "Edit the message", take: () => chat.edit(question) }];
}

const tokensOf = (error: unknown): number | undefined =>
  error instanceof WeftError ? error.tokens?.needed : undefined;

/** Offers a context of twice the size, from the next reply on, if the model can have one. */
export function waysToSeeMore({ picker }: Chat): Step[] {
  const loaded = picker.loaded.value;
  if (!loaded) return [];
  const { runtime, info } = loaded.model;
  const size = Math.min(2 * runtime.contextSize, info.trainedContextSize);
  const take = () => picker.load(loaded.source, { contextSize: String(size) });
  return size > runtime.contextSize ? [{ label: `Make room for ${size.toLocaleString("en")} tokens`, take }] : [];
}

/** Explains a failure that the pictures of a chat have caused, if they have. */
function pictureNotice(chat: Chat, { question, error: cause }: Failure, retry: () => void): Notice | undefined {
  const { picker } = chat;
  const [loaded, path] = [picker.loaded.value, pathTo(chat.conversation.value!, question)];
  if (!loaded || path.flatMap(picturesOf).length === 0) return undefined;
  if (codeOf(cause) === "context-full") {
    const steps = waysToRoom(chat, question, tokensOf(cause));
    return errorNotice("This message and its pictures are more than the model has room for.", cause, steps);
  }
  if (!(cause instanceof WeftError && /\.content\[/.test(cause.param ?? ""))) return undefined;
  if (loaded.model.info.inputs.includes("image")) {
    return errorNotice("The model cannot take one of this chat's pictures. Edit its message to take it out.", cause);
  }
  const withPictures = async () => (await picker.load(loaded.source, { images: "true" })) && retry();
  return errorNotice(
    "This chat has pictures, and the model is loaded to read only text. If it can see, its image encoder may be a further download.",
    cause,
    [
      { label: "Load it with pictures", take: withPictures },
      { label: "Choose another model", take: () => picker.choose() },
      { label: "Try again", take: retry },
    ],
  );
}

export function failureNotice(chat: Chat, failure: Failure): Notice {
  const [{ question, error: cause }, conversation] = [failure, chat.openId.value];
  const retry = () => chat.regenerate(question, conversation);
  const afterSettings = [openSettings(chat), { label: "Try again", take: retry }];
  if (cause instanceof Problem) return noticeOf(cause, afterSettings);
  const ofPictures = pictureNotice(chat, failure, retry);
  if (ofPictures) return ofPictures;
  switch (codeOf(cause)) {
    case "context-full":
      return errorNotice(
        "This message is longer than the model has room for.",
        cause,
        waysToRoom(chat, question, tokensOf(cause)),
      );
    case "invalid-argument":
      return errorNotice("The model refuses this chat. Some models take no system prompt.", cause, afterSettings);
    default:
      return chat.picker.explain(cause, retry);
  }
}

/** Says why an answer ends early, if it does. */
export function endNotice(chat: Chat, { end, parent }: Turn<Answer>): Notice | undefined {
  if (end?.reason === "max-tokens") {
    return { text: "The reply reached the limit that Max tokens sets.", steps: [openSettings(chat)] };
  }
  if (end?.reason !== "context-full") return undefined;
  const steps = waysToRoom(chat, parent, end.promptTokens + end.tokens);
  return { text: "The reply ends here, as the model had no room for a longer one.", steps };
}

export function storageNotice(chat: Chat): Notice | undefined {
  const { history } = chat;
  const retry = { label: "Try again", take: () => Promise.all([history.refresh(), history.flush()]) };
  const cause = history.writeFailure.value ?? history.readFailure.value;
  if (!cause) return undefined;
  if (!history.writeFailure.value) {
    return errorNotice("The stored chats cannot be read just now. None has been deleted.", cause, [retry]);
  }
  const isFull = cause instanceof DOMException && cause.name === "QuotaExceededError";
  const fault = isFull ? "The browser's storage is full. Delete a model or a chat." : "The browser cannot store chats.";
  const steps = [retry, { label: "Export chats", take: () => chat.export() }];
  return errorNotice(`${fault} What is marked “Not stored” lasts only until this tab closes.`, cause, steps);
}
