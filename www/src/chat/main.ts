import { Activity } from "../shared/activity.js";
import { element, find } from "../shared/dom.js";
import { count, rate } from "../shared/format.js";
import { ModelPicker } from "../shared/model-picker.js";
import { Conversation, type ReplyUpdate } from "./conversation.js";

/** Within this many pixels of the end, the transcript follows the reply. Further up, the reader is left in peace. */
const FOLLOW_DISTANCE = 48;

const transcript = find("#transcript");
const composer = find<HTMLFormElement>("#composer");
const message = find<HTMLTextAreaElement>("#message");
const [send, stop] = [find("#send"), find("#stop")];
const activity = new Activity(find("#activity"));
let conversation: Conversation | undefined;

function describe({ tokens, tokensPerSecond, promptTokens, reusedTokens }: ReplyUpdate): string {
  const speed = tokensPerSecond === undefined ? "" : ` · ${rate(tokensPerSecond)}`;
  return `${count(tokens, "token")}${speed} · prompt of ${promptTokens}, ${reusedTokens} reused`;
}

function setReplying(replying: boolean): void {
  send.hidden = replying;
  stop.hidden = !replying;
  transcript.setAttribute("aria-busy", String(replying));
}

async function ask(conversation: Conversation, signal: AbortSignal): Promise<void> {
  const question = message.value;
  const answer = new Text();
  const statistics = element("small", {}, "Reading…");
  const turn = [
    element("article", { class: "message user" }, element("p", {}, question)),
    element("article", { class: "message assistant" }, element("p", {}, answer), statistics),
  ];
  transcript.append(...turn);
  transcript.scrollTop = transcript.scrollHeight;
  message.value = "";
  setReplying(true);

  let begun = false;
  try {
    const temperature = find<HTMLInputElement>("#temperature").valueAsNumber;
    for await (const update of conversation.reply(question, temperature, signal)) {
      begun = true;
      const following = transcript.scrollHeight - transcript.scrollTop - transcript.clientHeight < FOLLOW_DISTANCE;
      answer.appendData(update.text);
      statistics.textContent = describe(update);
      if (following) transcript.scrollTop = transcript.scrollHeight;
    }
  } finally {
    setReplying(false);
    if (signal.aborted) statistics.append(" · stopped");
    if (!begun) {
      for (const bubble of turn) bubble.remove();
      message.value ||= question;
    }
  }
}

function startNewChat(): void {
  void activity.run(null, () => {
    conversation?.clear();
    transcript.replaceChildren();
    message.focus();
  });
}

new ModelPicker(find("#model"), (loaded) => {
  conversation = loaded && new Conversation(loaded.model);
  find<HTMLFieldSetElement>("#controls").disabled = !loaded;
  transcript.dataset.empty = loaded ? "Ask the model something." : "Load a model, then ask it something.";
  startNewChat();
});

composer.onsubmit = (event) => {
  event.preventDefault();
  const current = conversation;
  if (!current || send.hidden || message.value.trim() === "") return;
  message.focus();
  void activity.run(null, ({ signal }) => ask(current, signal));
};

composer.onkeydown = (event) => {
  if (event.key === "Escape") activity.cancel();
  if (event.target !== message || event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  composer.requestSubmit();
};

stop.onclick = () => {
  activity.cancel();
  message.focus();
};
find("#new-chat").onclick = startNewChat;
