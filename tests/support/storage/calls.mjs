// The calls that use the store, and what fails their operations. Node, its child processes and pages all import this.

/** Makes a call. Resolves to its `result` or to its `error`, as data that can leave a page. */
export async function outcomeOf({ Batch, loadModel, modelCache }, name, url) {
  async function load() {
    const model = await loadModel(url, { backend: "cpu", threads: 1 });
    const outputs = await (await model.createContext()).decode(Batch.from([104, 105]));
    await model.dispose();
    return [...outputs.getLogitsIth(-1)];
  }
  try {
    return { result: await { ...modelCache, load }[name](url) };
  } catch ({ name, code, message }) {
    return { error: { name, code, message } };
  }
}

/**
 * Counts storage operations. The one at index `at` goes wrong: with `lasts` all later ones do too, and with `kill` that
 * function is called and the operation never ends. Without `at`, nothing goes wrong.
 */
export class Saboteur {
  operations = 0;
  #plan = {};

  /** Resolves to the outcome of `work`, and to the number of operations that it began. */
  async during(plan, work) {
    [this.#plan, this.operations] = [plan, 0];
    const outcome = await work().finally(() => (this.#plan = {}));
    return { ...outcome, operations: this.operations };
  }

  /** Runs `operation` or throws `error`. A write that goes wrong first does what `tear` does. */
  async run(operation, error, tear) {
    const [{ at, lasts, kill }, index] = [this.#plan, this.operations++];
    if (index !== at && !((lasts || kill) && index > at)) return operation();
    if (index === at) await tear?.();
    if (!kill) throw error;
    if (index === at) kill();
    return new Promise(() => {});
  }
}
