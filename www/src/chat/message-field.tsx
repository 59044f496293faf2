// A text area that grows with its text, and in which Enter submits the form.

import type { TextareaHTMLAttributes } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { directionOf } from "../shared/direction.js";
import { isTouchScreen } from "../shared/page.js";

interface MessageFieldProps extends TextareaHTMLAttributes<HTMLTextAreaElement> {
  text: string;
  onText: (text: string) => void;
}

/** A touch keyboard needs Enter for new lines, and an input method needs it to confirm a word. */
function submitOnEnter(event: KeyboardEvent): void {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || isTouchScreen()) return;
  event.preventDefault();
  (event.target as HTMLTextAreaElement).form!.requestSubmit();
}

export function MessageField({ text, onText, ...attributes }: MessageFieldProps) {
  const field = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => {
    const { style } = field.current!;
    style.height = "auto";
    style.height = `${field.current!.scrollHeight}px`;
  }, [text]);
  return (
    <textarea
      ref={field}
      rows={1}
      dir={directionOf(text)}
      value={text}
      onInput={({ currentTarget }) => onText(currentTarget.value)}
      onKeyDown={submitOnEnter}
      {...attributes}
    />
  );
}
