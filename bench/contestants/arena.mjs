// The browser and the server in which the contestants run, and the lifetime of each contestant.

import { fileURLToPath } from "node:url";
import { startServer } from "../../scripts/server.mjs";
import { launchChromium } from "../../tests/support/browser/chromium.mjs";
import { WARM_UP } from "../workload.mjs";
import { openPage } from "./browsers.mjs";
import { startNative } from "./native.mjs";

const CONTEXT_SIZE = 512;

const folder = (path) => fileURLToPath(new URL(path, import.meta.url));

/** Starts contestants, and stops them when their match is over. Each has `call(method, argument)`. */
export class Arena {
  #server;
  #releaseServer;
  #entered = [];

  /** `release` is the folder of another build's package, and `draft` the path of a draft model. */
  static async open({ release, draft }) {
    const arena = new Arena();
    arena.chromium = await launchChromium();
    const mounts = { "/bench": folder(".."), "/bindings": folder("../../pkg/bindings") };
    if (draft) mounts["/draft.gguf"] = draft;
    arena.#server = await startServer({ mounts: { ...mounts, "/weft": folder("../../pkg/dist") } });
    if (release) arena.#releaseServer = await startServer({ mounts: { ...mounts, "/weft": release } });
    return arena;
  }

  /** Closes the contestants that `play` starts, however it ends. */
  async match(play) {
    const first = this.#entered.length;
    try {
      return await play();
    } finally {
      await Promise.all(this.#entered.splice(first).map((contestant) => contestant.close()));
    }
  }

  async page(script, file, { browser = this.chromium, isRelease = false } = {}) {
    const { url } = isRelease ? this.#releaseServer : this.#server;
    return this.#enter(await openPage(browser, url, script, file?.path));
  }

  async nativeProcess() {
    return this.#enter(await startNative());
  }

  // The next three methods give a contestant whose model is loaded and warmed up.

  async weft(file, { browser, isRelease, ...options }) {
    return this.#prepare(await this.page("weft", file, { browser, isRelease }), options, WARM_UP);
  }

  async native(file, options) {
    return this.#prepare(await this.nativeProcess(), { path: file.path, ...options }, WARM_UP);
  }

  async wllama(file, options) {
    // wllama spends as long on a few tokens as the others do on their whole warm-up.
    return this.#prepare(await this.page("wllama", file), options, { prefill: 8, generate: 2 });
  }

  async close() {
    await Promise.all([this.chromium.close(), this.#server.close(), this.#releaseServer?.close()]);
  }

  #enter(contestant) {
    this.#entered.push(contestant);
    return contestant;
  }

  async #prepare(contestant, options, warmUp) {
    const runtime = await contestant.call("load", { contextSize: CONTEXT_SIZE, ...options });
    if (runtime.threads !== options.threads) {
      throw new Error(`a contestant was asked for ${options.threads} threads, and runs ${JSON.stringify(runtime)}`);
    }
    await contestant.call("turn", warmUp);
    return { ...contestant, runtime };
  }
}
