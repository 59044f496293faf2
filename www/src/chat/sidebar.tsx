// The list of conversations, with the buttons that export and import them.

import { useLayoutEffect, useRef } from "preact/hooks";
import { ActivityView } from "../shared/activity-view.js";
import { FileButton, Icon, IconButton } from "../shared/controls.js";
import { directionOf } from "../shared/direction.js";
import { startOf } from "../shared/format.js";
import { isPersistent } from "../shared/persistence.js";
import type { Chat } from "./chat.js";
import { focusComposer } from "./composer.js";
import { type Conversation, firstQuestion, picturesOf } from "./conversation.js";

const TITLE_LENGTH = 80;

function titleOf(conversation: Conversation): string {
  const question = firstQuestion(conversation);
  const words = question && (question.content.trim() || picturesOf(question).at(0)?.name);
  return startOf((words ?? "").split("\n", 1)[0], TITLE_LENGTH) || "Untitled";
}

function Row({ chat, conversation }: { chat: Chat; conversation: Conversation }) {
  const { id } = conversation;
  const title = titleOf(conversation);

  function open(event: MouseEvent): void {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    chat.open(id);
  }

  return (
    <li>
      <a class="row" href={`#${id}`} aria-current={id === chat.openId.value} onClick={open}>
        <span dir={directionOf(title)}>{title}</span>
        {chat.replies.value.has(id) && <i class="pulse" role="img" aria-label="A reply is under way" />}
      </a>
      <IconButton
        icon="trash"
        label={`Delete “${title}”`}
        onClick={() => void (confirm(`Delete “${title}”?`) && chat.delete(id))}
      />
    </li>
  );
}

export function Sidebar({ chat }: { chat: Chat }) {
  const { history, showsList } = chat;
  // Until the storage is read, a message may be waiting for a chat that has been deleted.
  const conversations = history.isLoading.value ? [] : [...history.conversations.value.values()];
  const isEmpty = conversations.length === 0 && !history.isLoading.value && !history.readFailure.value;

  // On a narrow screen the list covers the chat, so the focus goes into it as it opens and back out as it closes.
  const root = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    if (showsList.value) root.current!.querySelector("button")!.focus();
    else if (root.current!.contains(document.activeElement)) document.getElementById("show-sidebar")!.focus();
  }, [showsList.value]);

  function onKeyDown(event: KeyboardEvent): void {
    if (event.key !== "Escape" || !showsList.value) return;
    event.stopPropagation();
    showsList.value = false;
  }

  return (
    <aside id="sidebar" ref={root} aria-label="Conversations" data-refocus="#new-chat" onKeyDown={onKeyDown}>
      <button id="new-chat" onClick={() => (chat.open(), focusComposer())}>
        <Icon name="plus" /> New chat
      </button>
      {isEmpty && <p class="note">Your chats will be listed here.</p>}
      <ul id="conversations" class="rows">
        {conversations.map((conversation) => (
          <Row key={conversation.id} chat={chat} conversation={conversation} />
        ))}
      </ul>
      <ActivityView id="filing" activity={chat.filing} />
      <div class="fields">
        <button onClick={() => void chat.export()}>Export</button>
        <FileButton name="import" accept=".json,application/json" onFiles={([file]) => chat.import(file)}>
          Import
        </FileButton>
      </div>
      <p id="keeping" class="note">
        {isPersistent.value
          ? "Chats stay in this browser."
          : "Chats stay in this browser, which may clear them. Export those that matter."}
      </p>
    </aside>
  );
}
