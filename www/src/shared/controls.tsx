// Buttons and dialogs that all pages use.

import { type Signal, useSignal } from "@preact/signals";
import type { ButtonHTMLAttributes, ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

/** `name` is that of a symbol in icons.svg. */
export function Icon({ name }: { name: string }) {
  return (
    <svg class="glyph" aria-hidden="true">
      <use href={`icons.svg#${name}`} />
    </svg>
  );
}

interface IconButtonProps extends ButtonHTMLAttributes<HTMLButtonElement> {
  icon: string;
  label: string;
  primary?: boolean;
}

export function IconButton({ icon, label, primary, ...attributes }: IconButtonProps) {
  return (
    <button type="button" class={primary ? "icon primary" : "icon"} aria-label={label} title={label} {...attributes}>
      <Icon name={icon} />
    </button>
  );
}

const COPY_ICONS = { ready: "copy", Copied: "check", "The browser did not allow copying": "close" };
const COPIED_MS = 1500;

export function CopyButton({ label, text, showsLabel }: { label: string; text: string; showsLabel?: boolean }) {
  const outcome = useSignal<keyof typeof COPY_ICONS>("ready");
  async function copy(): Promise<void> {
    try {
      await navigator.clipboard.writeText(text);
      outcome.value = "Copied";
    } catch {
      outcome.value = "The browser did not allow copying";
    }
    setTimeout(() => (outcome.value = "ready"), COPIED_MS);
  }
  const title = outcome.value === "ready" ? label : outcome.value;
  return (
    <button
      type="button"
      class={showsLabel ? undefined : "icon"}
      aria-label={title}
      title={title}
      onClick={() => void copy()}
    >
      <Icon name={COPY_ICONS[outcome.value]} />
      {showsLabel && label}
    </button>
  );
}

interface FileButtonProps {
  name: string;
  picks?: "file" | "files" | "folder";
  accept?: string;
  /** With this, only the icon is seen. */
  icon?: string;
  onFiles: (files: File[]) => unknown;
  children: string;
}

export function FileButton({ name, picks = "file", accept, icon, onFiles, children }: FileButtonProps) {
  function take(input: HTMLInputElement): void {
    const files = [...input.files!];
    // The field is emptied, or choosing the same file again would fire no event.
    input.value = "";
    if (files.length > 0) onFiles(files);
  }
  return (
    <label class={icon ? "button icon" : "button"} title={icon && children}>
      {icon ? <Icon name={icon} /> : children}
      <input
        aria-label={icon && children}
        type="file"
        name={name}
        accept={accept}
        multiple={picks === "files"}
        {...(picks === "folder" && { webkitdirectory: true })}
        onChange={({ currentTarget }) => take(currentTarget)}
      />
    </label>
  );
}

interface DialogProps {
  id?: string;
  title: string;
  remark?: string;
  open: Signal<boolean>;
  children: ComponentChildren;
}

/** A modal dialog, which is open for as long as `open` says so. */
export function Dialog({ id, title, remark, open, children }: DialogProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  const isOpen = open.value;
  useLayoutEffect(() => (isOpen ? dialog.current!.showModal() : dialog.current!.close()), [isOpen]);
  const close = () => void (open.value = false);
  return (
    <dialog
      id={id}
      ref={dialog}
      aria-label={title}
      data-refocus="[aria-label=Close]"
      // A file field within the dialog sends this event too, when its own chooser is left.
      onCancel={({ target, currentTarget }) => target === currentTarget && close()}
      onClose={({ currentTarget }) => (open.value = currentTarget.open)}
      // A press on the backdrop has the dialog itself as its target. Any other press lands on the dialog's content.
      onMouseDown={({ target, currentTarget }) => target === currentTarget && close()}
    >
      <div class="title">
        <h2>
          {title} <small>{remark}</small>
        </h2>
        <IconButton icon="close" label="Close" onClick={close} />
      </div>
      <div class="body">{children}</div>
    </dialog>
  );
}
