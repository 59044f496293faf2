// The scrolling part of the chat page: a conversation's messages, or the welcome where there are none.

import { Fragment } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { count } from "../shared/format.js";
import { RecommendedModels } from "../shared/model-lists.js";
import { NoticeView, Steps } from "../shared/notice-view.js";
import { failureNotice, storageNotice, waysToSeeMore } from "./advice.js";
import { AnswerView } from "./answer-view.js";
import type { Chat } from "./chat.js";
import type { ShownTurn } from "./conversation.js";
import { Pager } from "./pager.js";
import { QuestionView } from "./question-view.js";
import { Follower } from "./scrolling.js";

const SUGGESTIONS = [
  "Explain why the sky is blue, in three sentences.",
  "Write a Python function that checks for a palindrome.",
  "List five things to pack for a day's hike.",
  "Write a short, friendly email that moves a meeting to Friday.",
];

function Welcome({ chat }: { chat: Chat }) {
  return (
    <section id="welcome">
      <h2>A language model, in this tab</h2>
      <p class="lead">
        It runs on your own device. Nothing that you type leaves it, and after one download it works offline.
      </p>
      {chat.picker.loaded.value ? (
        <div id="suggestions">
          {SUGGESTIONS.map((text) => (
            <button onClick={() => chat.send(text)}>{text}</button>
          ))}
        </div>
      ) : (
        <>
          <RecommendedModels id="recommended" picker={chat.picker} />
          <button id="other-model" class="link" onClick={() => chat.picker.choose()}>
            Use another model, or a file of your own
          </button>
        </>
      )}
    </section>
  );
}

interface MessageProps extends ShownTurn {
  chat: Chat;
  follower: Follower;
  isStored: boolean;
}

function Message({ chat, turn, versions, follower, isStored }: MessageProps) {
  const hasFailed = !isStored && !!chat.history.writeFailure.value;
  const warning = !isStored && (
    <span class={hasFailed ? "unstored failed" : "unstored"}>{hasFailed ? "Not stored" : "Storing…"}</span>
  );
  const pager = <Pager turn={turn} versions={versions} follower={follower} show={(other) => chat.showVersion(other)} />;
  return turn.role === "user" ? (
    <QuestionView chat={chat} question={turn} warning={warning} pager={pager} />
  ) : (
    <AnswerView chat={chat} answer={turn} warning={warning} pager={pager} />
  );
}

/** Stands before the oldest message that the model still sees. */
function Horizon({ chat }: { chat: Chat }) {
  return (
    <div id="horizon">
      <p>The model no longer sees the {count(chat.unseenCount.value, "message")} above.</p>
      <Steps steps={waysToSeeMore(chat)} />
    </div>
  );
}

/** What has gone wrong comes after the last message, where a reply would be, and takes no space from it on a phone. */
function Troubles({ chat }: { chat: Chat }) {
  const failure = chat.conversation.value && chat.failure.value;
  const isBusy = !!chat.reply.value || chat.history.isLoading.value;
  return (
    <>
      <div id="storage">
        <NoticeView notice={storageNotice(chat)} />
      </div>
      <div id="activity" data-state={isBusy ? "busy" : "idle"}>
        <NoticeView
          notice={failure ? failureNotice(chat, failure) : chat.remark.value}
          dismiss={() => (failure ? chat.dismissFailure() : (chat.remark.value = undefined))}
        />
      </div>
    </>
  );
}

export function Transcript({ chat }: { chat: Chat }) {
  const [id, branch, reply] = [chat.openId.value, chat.branch.value, chat.reply.value];
  const stored = chat.history.storedTurns(id);
  const isNew = branch.length === 0 && !(id && chat.history.isLoading.value);

  const scroller = useRef<HTMLDivElement>(null);
  const content = useRef<HTMLDivElement>(null);
  const follower = useMemo(() => new Follower(), []);
  useLayoutEffect(() => follower.attach(scroller.current!, content.current!), []);
  useLayoutEffect(() => (isNew ? follower.toStart() : follower.toEnd()), [id, isNew]);
  useLayoutEffect(() => reply && follower.toEnd(), [reply]);

  return (
    <div id="scroller" ref={scroller}>
      <div ref={content}>
        <div id="transcript" role="log" aria-label="Messages" aria-busy={!!reply}>
          {/* The versions of a message share their key, so their pager stays in the page and keeps the focus. */}
          {branch.map((shown, index) => (
            <Fragment key={shown.turn.parent}>
              {index > 0 && index === chat.unseenCount.value && <Horizon chat={chat} />}
              <Message chat={chat} {...shown} follower={follower} isStored={stored.has(shown.turn)} />
            </Fragment>
          ))}
        </div>
        <Troubles chat={chat} />
      </div>
      {isNew && <Welcome chat={chat} />}
    </div>
  );
}
