// Turns what a visitor says into text for the message field. The microphone is on only while it records.

import { signal } from "@preact/signals";
import { Activity } from "../shared/activity.js";
import { TRANSCRIBERS } from "../shared/catalog.js";
import { stopwatch } from "../shared/format.js";
import { ModelPicker } from "../shared/model-picker.js";
import { speechNotice } from "../shared/speech.js";
import { isWhole, storedModels } from "../shared/stored-models.js";
import { deviceRefusal } from "./devices.js";

/** One use of the microphone. It has a recorder once the browser has allowed that. */
interface Take {
  recorder?: MediaRecorder;
  isCancelled?: boolean;
}

export class Dictation {
  readonly picker = new ModelPicker(undefined, TRANSCRIBERS);
  /** Transcribes the recordings, in their order. */
  readonly activity = new Activity();
  /** How long it has been recording, while it is. */
  readonly seconds = signal<number>();
  #take?: Take;

  constructor(private readonly onText: (text: string) => void) {}

  /** Starts a recording, or ends it. Without a speech model, it first lets the visitor choose one. */
  async toggle(): Promise<void> {
    if (this.#take?.recorder) return this.#take.recorder.stop();
    if (this.#take) return;
    const take: Take = (this.#take = {});
    this.activity.notice.value = undefined;
    try {
      if (await this.#findModel()) await this.#record(take);
    } catch (cause) {
      this.activity.notice.value = deviceRefusal("microphone", cause);
    } finally {
      this.#take = undefined;
    }
  }

  /** Ends a recording, and throws it away. */
  cancel(): void {
    if (!this.#take) return;
    this.#take.isCancelled = true;
    this.#take.recorder?.stop();
  }

  /** A stored model loads while the visitor speaks. Nothing is downloaded unasked. */
  async #findModel(): Promise<boolean> {
    const { picker } = this;
    if (picker.loaded.value || picker.activity.busy.value) return true;
    await storedModels.refresh();
    const stored = TRANSCRIBERS.findLast(({ source }) => isWhole(storedModels.find(source)));
    if (stored) void picker.load(stored.source);
    else picker.choose();
    return !!stored;
  }

  async #record(take: Take): Promise<void> {
    const stream = await navigator.mediaDevices.getUserMedia({ audio: true });
    const [parts, elapsed] = [[] as Blob[], stopwatch()];
    const timer = setInterval(() => (this.seconds.value = elapsed()), 250);
    try {
      if (take.isCancelled) return;
      const recorder = (take.recorder = new MediaRecorder(stream));
      recorder.ondataavailable = ({ data }) => parts.push(data);
      recorder.start();
      this.seconds.value = 0;
      // It also stops if the microphone is unplugged.
      await new Promise((resolve) => (recorder.onstop = resolve));
    } finally {
      clearInterval(timer);
      stream.getTracks().forEach((track) => track.stop());
      this.seconds.value = undefined;
    }
    if (!take.isCancelled) this.#transcribe(new Blob(parts));
  }

  /** After a failure the recording is kept for another try. */
  #transcribe(file: Blob): void {
    void this.activity.enqueue("Writing it down…", async (job) => {
      try {
        this.picker.requireModel();
        const { model } = await this.picker.whenLoaded(job.signal);
        const { text } = await model.audio.transcriptions.create({ file }, job);
        if (!text) return { text: "No speech was heard. Check that the right microphone is on." };
        this.onText(text);
      } catch (error) {
        job.signal.throwIfAborted();
        return speechNotice(error, this.picker, "The recording", () => this.#transcribe(file));
      }
    });
  }
}
