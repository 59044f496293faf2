import { button, copyButton, element, iconButton } from "../shared/dom.js";
import { messageField } from "./composer.js";
import type { Question } from "./history.js";

function editor(text: string, send: (text: string) => void, cancel: () => void): HTMLFormElement {
  const field = element("textarea", { rows: "1", "aria-label": "Edited message" });
  const form = element(
    "form",
    { class: "composer editor" },
    field,
    element("small", {}, "This replaces the messages after it."),
    button({ class: "quiet" }, cancel, "Cancel"),
    element("button", { class: "quiet primary" }, "Send"),
  );
  field.value = text;
  messageField(field);
  form.onsubmit = (event) => {
    event.preventDefault();
    if (field.value.trim() !== "") send(field.value);
  };
  form.onkeydown = (event) => {
    if (event.key !== "Escape") return;
    event.stopPropagation();
    cancel();
  };
  return form;
}

export function questionView({ content }: Question, onEdit: (text: string) => void): HTMLElement {
  const root = element("article", { class: "message user", "aria-label": "You" });
  const edit = iconButton("edit", "Edit", () => {
    root.replaceChildren(editor(content, onEdit, () => (root.replaceChildren(...parts), edit.focus())));
    root.querySelector("textarea")!.focus();
  });
  edit.classList.add("edit");
  const parts = [
    element("p", {}, content),
    element(
      "footer",
      {},
      copyButton("Copy", () => content),
      edit,
    ),
  ];
  root.append(...parts);
  return root;
}
