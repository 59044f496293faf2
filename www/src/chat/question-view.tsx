// Shows one of the visitor's messages, or the editor that takes its place.

import type { ComponentChild } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { CopyButton, IconButton } from "../shared/controls.js";
import { directionOf } from "../shared/direction.js";
import { pastedPictures } from "./attachments.js";
import type { Chat, Edit } from "./chat.js";
import { picturesOf, type Question, type Turn } from "./conversation.js";
import { MessageField } from "./message-field.js";
import { PictureStrip } from "./picture-strip.js";

function Editor({ chat, question, edit }: { chat: Chat; question: Turn; edit: Edit }) {
  const form = useRef<HTMLFormElement>(null);
  useLayoutEffect(() => {
    const field = form.current!.querySelector("textarea")!;
    field.focus();
    field.setSelectionRange(field.value.length, field.value.length);
  }, []);

  function onSubmit(event: Event): void {
    event.preventDefault();
    chat.sendEdit(edit);
  }

  function onKeyDown(event: KeyboardEvent): void {
    if (event.key !== "Escape") return;
    event.stopPropagation();
    chat.cancelEdit(edit);
  }

  function onPaste(event: ClipboardEvent): void {
    void chat.attachments.add(pastedPictures(event), (picture) => {
      const pictures = chat.editOf(question)?.pictures;
      if (pictures) chat.edit(question, { pictures: [...pictures, picture] });
    });
  }

  return (
    <form
      ref={form}
      onPaste={onPaste}
      class="composer editor"
      onSubmit={onSubmit}
      onKeyDown={onKeyDown}
      data-refocus="textarea, .primary"
    >
      <PictureStrip
        pictures={edit.pictures}
        fileOf={(picture) => ("file" in picture ? picture.file : chat.history.fileOf(edit.conversation, picture.id))}
        remove={(picture) => chat.edit(question, { pictures: edit.pictures.filter((other) => other !== picture) })}
      />
      <MessageField aria-label="Edited message" text={edit.text} onText={(text) => chat.edit(question, { text })} />
      <small role="status">{edit.waits ? "It is sent once a model has loaded." : "The earlier version is kept."}</small>
      <button type="button" class="quiet" onClick={() => chat.cancelEdit(edit)}>
        Cancel
      </button>
      <button class="quiet primary">Send</button>
    </form>
  );
}

interface QuestionViewProps {
  chat: Chat;
  question: Turn<Question>;
  /** Says that the message has not been stored, if that is so. */
  warning: ComponentChild;
  pager: ComponentChild;
}

export function QuestionView({ chat, question, warning, pager }: QuestionViewProps) {
  const edit = chat.editOf(question);
  return (
    <article class="message user" aria-label="You" data-refocus="[aria-label=Edit]">
      {edit ? (
        <Editor chat={chat} question={question} edit={edit} />
      ) : (
        <>
          <PictureStrip
            pictures={picturesOf(question)}
            fileOf={({ id }) => chat.history.fileOf(chat.openId.value, id)}
          />
          <p hidden={question.content.trim() === ""}>
            {question.content.split(/(?<=\n)/).map((line) => (
              <span dir={directionOf(line)}>{line}</span>
            ))}
          </p>
          <footer>
            {warning}
            <CopyButton label="Copy" text={question.content} />
            <IconButton icon="edit" label="Edit" onClick={() => chat.edit(question)} />
            {pager}
          </footer>
        </>
      )}
    </article>
  );
}
