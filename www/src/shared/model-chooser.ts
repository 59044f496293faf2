import { type CachedModel, modelCache } from "weft-llm";
import { closeOnBackdrop, find } from "./dom.js";
import { showRecommended, storedRow } from "./model-list.js";
import { type Source, sourceFromText } from "./source.js";

/** The dialog in which a model is chosen, and stored ones are deleted. */
export class ModelChooser {
  readonly #dialog: HTMLDialogElement;
  readonly #onChoice: (source: Source) => void;
  readonly #markers: ((stored: CachedModel[]) => void)[] = [];

  constructor(dialog: HTMLDialogElement, onChoice: (source: Source) => void) {
    this.#dialog = dialog;
    this.#onChoice = onChoice;
    closeOnBackdrop(dialog);
    this.recommendIn(find(".model-cards", dialog));

    find("form.address", dialog).onsubmit = (event) => {
      event.preventDefault();
      this.#choose(sourceFromText(find<HTMLInputElement>("[name=address]", dialog).value));
    };
    for (const input of dialog.querySelectorAll<HTMLInputElement>("[type=file]")) {
      input.onchange = () => {
        const files = [...input.files!];
        // Or the same file could not be chosen twice.
        input.value = "";
        if (files.length > 0) this.#choose(files);
      };
    }
  }

  open(): void {
    this.#dialog.showModal();
    void this.refresh();
  }

  /** An address may hold credentials, so it stays in its field only for as long as it may need correcting. */
  clearAddress(): void {
    find<HTMLFormElement>("form.address", this.#dialog).reset();
  }

  recommendIn(root: HTMLElement): void {
    this.#markers.push(showRecommended(root, (source) => this.#choose(source)));
  }

  /** Shows what is stored now. */
  async refresh(): Promise<void> {
    const stored = await modelCache.list();
    for (const mark of this.#markers) mark(stored);
    const actions = { choose: (source: string) => this.#choose(source), deleting: this.#deleting };
    const list = find(".stored ul", this.#dialog);
    const hadFocus = list.contains(document.activeElement);
    list.replaceChildren(...stored.map((model) => storedRow(model, actions)));
    if (hadFocus) (list.querySelector("button") ?? find("button", this.#dialog)).focus();
  }

  readonly #deleting = (deletion: Promise<void>): void => {
    const alert = find(".stored [role=alert]", this.#dialog);
    alert.textContent = "";
    void deletion
      .catch(() => (alert.textContent = "It could not be deleted. Close this site's other tabs, and try again."))
      .then(() => this.refresh());
  };

  #choose(source: Source): void {
    const options = find<HTMLFormElement>("form.options", this.#dialog);
    if (options.checkValidity()) {
      this.#dialog.close();
      return this.#onChoice(source);
    }
    this.#dialog.showModal();
    options.closest("details")!.open = true;
    options.reportValidity();
  }
}
