// Runs an action when it is asked for, but with pauses between the runs.

export class Throttle {
  #isWanted = false;
  #isBusy = false;

  /** `action` gives the seconds that must pass before it runs again. It must not reject. */
  constructor(private readonly action: () => Promise<number>) {}

  /** Runs the action at once, or else one more time when the present pause is over. */
  request(): void {
    this.#isWanted = true;
    if (!this.#isBusy) void this.#run();
  }

  cancel(): void {
    this.#isWanted = false;
  }

  async #run(): Promise<void> {
    this.#isBusy = true;
    while (this.#isWanted) {
      this.#isWanted = false;
      const seconds = await this.action();
      await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
    }
    this.#isBusy = false;
  }
}
