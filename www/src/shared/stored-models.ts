// The models in the package's cache, as this tab last saw them.

import { batch, signal } from "@preact/signals";
import { type CachedModel, modelCache, withoutCredentials } from "weft-llm";
import { size } from "./format.js";
import { errorNotice, type Notice } from "./notice.js";
import { nameOf } from "./source.js";

export const isWhole = (model?: CachedModel): boolean => !!model && model.bytes === model.totalBytes;

class StoredModels {
  /** It is undefined while the list is not known, which must never be taken for an empty list. */
  readonly list = signal<CachedModel[]>();
  readonly failure = signal<Notice>();
  #refreshed = Promise.resolve();

  /** Reads the list again. Reads take turns, so that a slow one cannot replace a newer list. Never rejects. */
  refresh(): Promise<void> {
    return (this.#refreshed = this.#refreshed.then(async () => {
      try {
        this.#show(await modelCache.list());
      } catch (cause) {
        const steps = [{ label: "Try again", take: () => this.refresh() }];
        this.#show(
          undefined,
          errorNotice("The stored models cannot be read just now. None has been deleted.", cause, steps),
        );
      }
    }));
  }

  /** The cache lists a name as it was given, and a URL in full, each without its credentials. */
  find(source: string): CachedModel | undefined {
    const models = this.list.value ?? [];
    const listed = (spelling: string | URL) => models.find((model) => model.source === withoutCredentials(spelling));
    try {
      return listed(source) ?? listed(new URL(source, document.baseURI));
    } catch {
      // What a visitor has typed need not be an address at all.
      return undefined;
    }
  }

  /** Deletes a model if the visitor confirms that, and tells whether it is gone. */
  async deleteIfConfirmed({ source, bytes }: CachedModel): Promise<boolean> {
    const name = `“${nameOf(source)}”`;
    if (!confirm(`Delete ${name} from this device? To use it again, you will have to download ${size(bytes)} anew.`)) {
      return false;
    }
    try {
      await modelCache.delete(source);
      await this.refresh();
      return true;
    } catch (cause) {
      await this.refresh();
      const text = `${name} could not be deleted. Close this site's other tabs, and try again.`;
      this.failure.value = errorNotice(text, cause);
      return false;
    }
  }

  #show(list?: CachedModel[], failure?: Notice): void {
    batch(() => {
      this.list.value = list;
      this.failure.value = failure;
    });
  }
}

export const storedModels = new StoredModels();
