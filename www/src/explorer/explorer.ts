// The explorer page's state, and all that a visitor can do to it. The views only draw this and call its methods.

import { computed, signal } from "@preact/signals";
import { Activity, type JobControls } from "../shared/activity.js";
import { count } from "../shared/format.js";
import { ModelPicker } from "../shared/model-picker.js";
import { codeOf, type Notice } from "../shared/notice.js";
import { CONTINUATION, Exploration, idsOf, type Line, type LineToken, TEXT, TextTooLong } from "./exploration.js";
import type { Guess } from "./inspection.js";
import { Steering } from "./steering.js";

export class Explorer {
  readonly text = signal("The capital of France is Paris, and the capital of Italy is spaghetti.");
  readonly picker = new ModelPicker(() => this.#mayDropBranches());
  readonly activity = new Activity();
  readonly exploration = signal<Exploration>();
  readonly steering = new Steering((error) => this.picker.explain(error));
  /** Whether the coloured tokens are those of an earlier text than the field's. */
  readonly isStale = computed(() => this.exploration.value?.scored.value?.text !== this.text.value);

  constructor() {
    this.picker.onChange((loaded) => {
      this.exploration.value = loaded && new Exploration(loaded.model);
      this.score();
      this.steering.use(loaded?.model);
    });
  }

  /** Scores the text at once, in place of whatever the model is doing. */
  score(text = this.text.value): void {
    this.text.value = text;
    this.activity.cancel();
    this.#enqueue("Scoring…", async (exploration, job) => {
      await exploration.score(text, job);
      await exploration.inspect(exploration.scored.value!.tokens, undefined, job);
    });
  }

  inspect(tokens: readonly LineToken[], pos: number): void {
    this.#enqueue("Looking inside…", (exploration, job) => exploration.inspect(tokens, pos, job));
  }

  /** The branch is there at once, and the model continues it when it has done what was asked before. */
  branch(source: Line, pos: number, alternative?: Guess): void {
    this.#continueBranch(this.exploration.value!.branch(source, pos, alternative));
  }

  /** The text is the visitor's own, so the model continues it in a new branch. */
  continue(line: Line): void {
    if (line.number === TEXT) this.branch(line, line.tokens.length);
    else this.#continueBranch(line.number);
  }

  async useAsText({ tokens }: Line): Promise<void> {
    this.score(await this.exploration.value!.model.detokenize(idsOf(tokens)));
  }

  #continueBranch(number: number): void {
    this.#enqueue("Continuing…", (exploration, job) => exploration.continue(number, job));
  }

  #enqueue(label: string, action: (exploration: Exploration, job: JobControls) => Promise<void>): void {
    const exploration = this.exploration.value;
    if (!exploration) return;
    void this.activity.enqueue(label, (job) =>
      action(exploration, job).catch((error: unknown) => {
        if (!job.signal.aborted) return this.#explain(error, exploration);
      }),
    );
  }

  #explain(error: unknown, { model }: Exploration): Notice {
    if (codeOf(error) === "context-full") return { text: "This line is as long as the model can read." };
    if (!(error instanceof TextTooLong)) return this.picker.explain(error);
    const { tokens, room } = error;
    async function start(): Promise<string> {
      const text = await model.detokenize(tokens.slice(0, room - CONTINUATION));
      // The cut may fall within a character.
      return text.replace(/\ufffd$/, "");
    }
    return {
      text: `The text has ${count(tokens.length, "token")}, and the model reads ${room.toLocaleString("en")} at most.`,
      isError: true,
      steps: [{ label: "Cut it to fit", take: async () => this.score(await start()) }],
    };
  }

  #mayDropBranches(): boolean {
    const branches = this.exploration.value?.branches.value.length;
    return !branches || confirm(`Your ${count(branches, "branch", "branches")} will go with this model. Go on?`);
  }
}
