// The transcribing page's state, and all that a visitor can do to it. The views only draw this and call its methods.

import { batch, signal } from "@preact/signals";
import { type ModelInfo, toSubtitles, type TranscriptionSegment, type TranscriptionWord } from "weft-llm";
import { Activity, type JobControls } from "../shared/activity.js";
import { TRANSCRIBERS } from "../shared/catalog.js";
import { download, fileStem } from "../shared/files.js";
import { clock, duration, stopwatch } from "../shared/format.js";
import { ModelPicker } from "../shared/model-picker.js";
import type { Notice } from "../shared/notice.js";
import { speechNotice } from "../shared/speech.js";

export interface Cue extends TranscriptionSegment {
  words: TranscriptionWord[];
}

/** The codes and the names of the languages that a model knows, in the order of the names. */
export function languagesOf(info?: ModelInfo): [code: string, name: string][] {
  const settings = JSON.parse((info?.metadata["general.generation_config"] ?? "{}") as string) as {
    lang_to_id?: object;
  };
  const names = new Intl.DisplayNames("en", { type: "language" });
  const codes = Object.keys(settings.lang_to_id ?? {}).flatMap(
    (token) => /^<\|([a-z]{2,3})\|>$/.exec(token)?.[1] ?? [],
  );
  return codes.map((code): [string, string] => [code, names.of(code)!]).sort(([, a], [, b]) => a.localeCompare(b));
}

export class Transcription {
  readonly picker = new ModelPicker(undefined, TRANSCRIBERS);
  readonly activity = new Activity();
  /** The file, and the address under which the player has it. */
  readonly media = signal<{ file: File; url: string }>();
  /** With "" the language is detected. */
  readonly language = signal("");
  readonly translates = signal(false);
  readonly prompt = signal("");
  readonly cues = signal<readonly Cue[]>([]);

  constructor() {
    this.picker.onChange((loaded) => {
      if (!languagesOf(loaded?.model.info).some(([code]) => code === this.language.value)) this.language.value = "";
      // The old model is about to go. A transcript that it has finished stays.
      if (this.#isHearing) this.start();
    });
  }

  #isHearing = false;

  open(file: File): void {
    if (this.media.value) URL.revokeObjectURL(this.media.value.url);
    batch(() => {
      this.media.value = { file, url: URL.createObjectURL(file) };
      this.cues.value = [];
    });
    this.start();
  }

  /** Opens the dialog too if there is no model yet. The work starts once there is one. */
  start(): void {
    const file = this.media.value?.file;
    if (!file) return;
    this.picker.requireModel();
    const old = this.cues.value;
    void this.activity.run(`Transcribing ${file.name}…`, async (job) => {
      try {
        return await this.#hear(file, job);
      } catch (error) {
        if (!job.signal.aborted) return speechNotice(error, this.picker, `“${file.name}”`, () => this.start());
        const end = this.cues.value === old ? undefined : this.cues.value.at(-1)?.end;
        return end === undefined ? undefined : { text: `Stopped at ${clock(end)}. The transcript goes only so far.` };
      } finally {
        this.#isHearing = false;
      }
    });
  }

  save(format: "srt" | "vtt" | "txt"): void {
    const cues = this.cues.value;
    const text = format === "txt" ? cues.map(({ text }) => `${text.trim()}\n`).join("") : toSubtitles(cues, format);
    const stem = fileStem(this.media.value!.file.name.replace(/\.\w+$/, "")) || "transcript";
    download(`${stem}.${format}`, new Blob([text]));
  }

  async #hear(file: File, job: JobControls): Promise<Notice> {
    const { model } = await this.picker.whenLoaded(job.signal);
    const [calls, elapsed] = [
      this.translates.value ? model.audio.translations : model.audio.transcriptions,
      stopwatch(),
    ];
    this.#isHearing = true;
    const request = { file, language: this.language.value, prompt: this.prompt.value, stream: true } as const;
    const events = await calls.create(
      { ...request, response_format: "verbose_json", timestamp_granularities: ["word"] },
      job,
    );
    this.cues.value = [];
    let text = "";
    for await (const event of events) {
      if (event.type === "transcript.text.delta") {
        this.cues.value = [...this.cues.value, { ...event.segments![0], words: event.words! }];
      } else {
        const language = event.language!.replace(/\b\w/g, (letter) => letter.toUpperCase());
        text = event.text && `${clock(event.duration!)} of ${language}, written down in ${duration(elapsed())}.`;
      }
    }
    return { text: text || "No speech was heard in this file." };
  }
}
