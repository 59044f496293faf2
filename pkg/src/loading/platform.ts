// What differs between a browser and Node. Each entry point supplies one of these.

import type { Store } from "../cache/store.js";
import type { EnginePlatform } from "../engine/platform.js";
import type { Locate } from "../sources/file.js";
import type { CreateHash } from "../sources/version.js";

export interface Platform extends EnginePlatform {
  locate: Locate;
  /** Like `locate`, but it goes on from where the page or the process is now, even after that has moved. */
  locateFromHere: () => Locate;
  /** Rejects with `NoStore` where nothing can be stored. */
  openStore: () => Promise<Store>;
  createHash: CreateHash;
  /** What to add to the error of a request that got no answer, if the platform has a likely cause. */
  adviceOnConnection?: () => string | undefined;
}
