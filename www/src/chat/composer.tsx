// The field in which a message is typed, with its pictures and its buttons.

import { useLayoutEffect } from "preact/hooks";
import { FileButton, Icon, IconButton } from "../shared/controls.js";
import { NoticeView } from "../shared/notice-view.js";
import { focusQuietly } from "../shared/page.js";
import type { Chat } from "./chat.js";
import { DictationStatus, MicrophoneButton } from "./dictation-view.js";
import { MessageField } from "./message-field.js";
import { PictureStrip } from "./picture-strip.js";

export const focusComposer = (): void => void focusQuietly(document.getElementById("message"));

export function Composer({ chat }: { chat: Chat }) {
  const { draft, attachments, recordsProbabilities } = chat;
  const { busy, notice } = attachments.activity;
  const [reply, loaded] = [chat.reply.value, chat.picker.loaded.value];
  // A new reply or a new model invites the next message, unless the visitor is busy in a dialog or an editor.
  const invite = () => void (document.activeElement?.closest("dialog[open], .editor") || focusComposer());
  useLayoutEffect(() => reply && invite(), [reply]);
  useLayoutEffect(() => loaded && invite(), [loaded]);

  function onSubmit(event: Event): void {
    event.preventDefault();
    // What is being dictated belongs to this message, and may need correcting first.
    if (chat.dictation.seconds.value !== undefined) void chat.dictation.toggle();
    else if (!chat.dictation.activity.busy.value) chat.send(draft.value);
  }

  function editLastOnUp(event: KeyboardEvent): void {
    const last = chat.branch.value.findLast(({ turn }) => turn.role === "user");
    if (event.key !== "ArrowUp" || draft.value !== "" || !last) return;
    event.preventDefault();
    chat.edit(last.turn);
  }

  return (
    <form id="composer" class="composer" onSubmit={onSubmit} onKeyDown={editLastOnUp} data-refocus="#message, #send">
      <NoticeView notice={notice.value} dismiss={() => (notice.value = undefined)} />
      <DictationStatus dictation={chat.dictation} />
      <PictureStrip
        pictures={attachments.list.value}
        fileOf={({ file }) => file}
        remove={(one) => attachments.remove(one)}
      />
      <MessageField
        id="message"
        aria-label="Message"
        placeholder="Write a message"
        text={draft.value}
        onText={(text) => (draft.value = text)}
      />
      <FileButton
        name="pictures"
        picks="files"
        accept="image/*"
        icon="picture"
        onFiles={(files) => attachments.add(files)}
      >
        Add pictures
      </FileButton>
      {/* A page that is served without HTTPS has no camera and no microphone. */}
      {navigator.mediaDevices && (
        <IconButton
          icon="camera"
          label="Take a photo"
          aria-haspopup="dialog"
          onClick={() => (chat.showsCamera.value = true)}
        />
      )}
      {navigator.mediaDevices && <MicrophoneButton dictation={chat.dictation} />}
      <label class="toggle" title="Record how likely each token of the next replies was">
        <input
          type="checkbox"
          checked={recordsProbabilities.value}
          onInput={({ currentTarget }) => (recordsProbabilities.value = currentTarget.checked)}
        />
        <Icon name="bars" /> <span>Token probabilities</span>
      </label>
      {/* Stop has a place of its own, so that a second press on Send cannot land on it. */}
      {reply && (
        <IconButton id="stop" primary icon="stop" label="Stop" title="Stop (Esc)" onClick={() => chat.stop()} />
      )}
      <IconButton
        id="send"
        primary
        type="submit"
        icon="send"
        label="Send"
        title="Send (Enter)"
        aria-disabled={!!reply || busy.value}
      />
    </form>
  );
}
