// The model of the last visit is loaded again, if it is stored.

import { withoutCredentials } from "weft-llm";
import type { ModelPicker } from "../shared/model-picker.js";
import { nameOf } from "../shared/source.js";
import { isWhole, storedModels } from "../shared/stored-models.js";
import type { Preferences } from "./preferences.js";

/**
 * This is in sessionStorage while the page loads a model by itself. If the next page finds it, that load crashed the
 * tab, and loading again unasked would crash it at every reload.
 */
const LOADING = "weft-chat loading";

/** Sets the mark, and tells whether it was set before. */
function markLoading(loading: boolean): boolean {
  try {
    const was = sessionStorage.getItem(LOADING) !== null;
    if (loading) sessionStorage.setItem(LOADING, "");
    else sessionStorage.removeItem(LOADING);
    return was;
  } catch {
    // A browser that allows no storage has no last model either.
    return false;
  }
}

/** Only loading another model or unloading replaces the last one. A load that fails or is cancelled does not. */
export function rememberModels(picker: ModelPicker, preferences: Preferences): void {
  picker.onChange((loaded) => {
    const { source, options } = loaded ?? {};
    const model = typeof source === "string" ? { source: withoutCredentials(source), options } : undefined;
    if (model ?? preferences.lastModel) preferences.change({ model });
  });
}

export async function loadLastModel(picker: ModelPicker, { lastModel }: Preferences): Promise<void> {
  const crashed = markLoading(false);
  if (lastModel) picker.options.value = lastModel.options;
  await storedModels.refresh();
  if (!lastModel || picker.loaded.value || picker.activity.busy.value) return;

  const { source, options } = lastModel;
  const load = () => picker.load(source, options.images ? { images: options.images } : {});
  function offer(fact: string, label: string): void {
    const steps = [{ label, take: load }];
    picker.activity.notice.value = { text: `Your last model, ${nameOf(source)}, ${fact}.`, steps };
  }
  if (crashed) return offer("may have made this tab crash, so it was not loaded", "Load it anyway");
  if (!storedModels.list.value) return offer("was not loaded, as the stored models cannot be read just now", "Load it");
  if (!isWhole(storedModels.find(source))) return offer("is no longer stored on this device", "Download it again");

  markLoading(true);
  addEventListener("pagehide", () => markLoading(false));
  await load();
  markLoading(false);
}
