// Shows one answer: its reasoning, its text, its statistics and, on request, the probabilities of its tokens.

import type { ComponentChild } from "preact";
import { CopyButton, IconButton } from "../shared/controls.js";
import { count, percent, rate } from "../shared/format.js";
import { Steps } from "../shared/notice-view.js";
import { Alternative, Legend, TokenLabel, TokenStrip } from "../shared/token-strip.js";
import { endNotice } from "./advice.js";
import type { Chat } from "./chat.js";
import { type Answer, isBlank, type Turn } from "./conversation.js";
import { Markdown } from "./markdown.js";
import type { Reply } from "./reply.js";

/** A model is seldom surprised by its own words, so the colour is strongest at fewer bits than in the explorer. */
const FULL_AT_BITS = 5;

function Probabilities({ tokens }: { tokens: NonNullable<Answer["tokens"]> }) {
  function detailsOf(pos: number) {
    const { bytes, logprob, top } = tokens[pos];
    return (
      <>
        <p class="note">
          <TokenLabel bytes={bytes} /> had {percent(Math.exp(logprob))}
        </p>
        {top.map((alternative) => (
          <Alternative {...alternative} />
        ))}
      </>
    );
  }
  return (
    <div class="probabilities">
      <TokenStrip tokens={tokens} levelOf={(cell) => cell.bits / FULL_AT_BITS} detailsOf={detailsOf} />
      <Legend low="Certain" high="3% or less" />
    </div>
  );
}

function statistics(answer: Turn<Answer>): string {
  const { model, end } = answer;
  if (isBlank(answer)) return "No reply yet";
  if (!end) return `${model} · unfinished`;
  const speed = end.tokensPerSecond > 0 ? [rate(end.tokensPerSecond)] : [];
  const prompt = `prompt of ${end.promptTokens}, ${end.reusedTokens} reused`;
  return [model, count(end.tokens, "token"), ...speed, prompt].join(" · ");
}

function waitOf(chat: Chat, reply: Reply): string {
  return chat.picker.loaded.value ? reply.reading.value : "The reply will start once a model has loaded.";
}

interface BodyProps {
  chat: Chat;
  answer: Turn<Answer>;
  /** Present while this tab writes the answer. */
  reply?: Reply;
}

function Body({ chat, answer, reply }: BodyProps) {
  const { content, reasoning = "", tokens } = reply?.answer.value ?? answer;
  const isThinking = !!reply && reasoning !== "" && content === "";
  const showsTokens = !reply && !!tokens?.length && chat.showsProbabilities.value.has(answer.id);
  return (
    <>
      {/* The reasoning opens when thinking starts and closes when it ends. At other times the reader controls it. */}
      <details class="reasoning" hidden={reasoning.trim() === ""} open={isThinking}>
        <summary>{isThinking ? "Thinking…" : "Reasoning"}</summary>
        <div class="markdown">
          <Markdown text={reasoning} />
        </div>
      </details>
      <div class="markdown content" hidden={showsTokens} data-status={reply && waitOf(chat, reply)}>
        <Markdown text={content} />
      </div>
      {showsTokens && <Probabilities tokens={tokens} />}
    </>
  );
}

function Actions({ chat, answer }: BodyProps) {
  return (
    <>
      {!isBlank(answer) && <CopyButton label="Copy" text={answer.content} />}
      <IconButton icon="redo" label="Regenerate" onClick={() => chat.regenerate(answer.parent)} />
      {!!answer.tokens?.length && (
        <IconButton
          icon="bars"
          label="Token probabilities"
          aria-pressed={chat.showsProbabilities.value.has(answer.id)}
          onClick={() => chat.toggleProbabilities(answer)}
        />
      )}
      <small>{statistics(answer)}</small>
    </>
  );
}

interface AnswerViewProps {
  chat: Chat;
  answer: Turn<Answer>;
  /** Says that the answer has not been stored, if that is so. */
  warning: ComponentChild;
  pager: ComponentChild;
}

export function AnswerView({ chat, answer, warning, pager }: AnswerViewProps) {
  const reply = chat.reply.value?.blank.id === answer.id ? chat.reply.value : undefined;
  const notice = reply ? undefined : endNotice(chat, answer);
  return (
    <article class={reply ? "message assistant writing" : "message assistant"} aria-label="Reply">
      <Body key={answer.id} chat={chat} answer={answer} reply={reply} />
      {notice && (
        <div class="ending">
          <p>{notice.text}</p>
          <Steps steps={notice.steps} />
        </div>
      )}
      <footer>
        {pager}
        {!reply && <Actions chat={chat} answer={answer} />}
        {!reply && !isBlank(answer) && warning}
      </footer>
    </article>
  );
}
