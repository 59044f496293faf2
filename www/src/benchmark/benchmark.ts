// The benchmark page's state. Each model is measured as soon as it has loaded.

import { signal } from "@preact/signals";
import { Activity } from "../shared/activity.js";
import { findGpuAdapter, gpuAdapter } from "../shared/gpu.js";
import { ModelPicker } from "../shared/model-picker.js";
import { measure } from "./measure.js";
import { type Report, reportOf } from "./report.js";

export class Benchmark {
  readonly picker = new ModelPicker();
  readonly activity = new Activity();
  /** The finished measurements, newest first. They stay, so that models and back ends can be compared. */
  readonly reports = signal<readonly Report[]>([]);

  constructor() {
    this.picker.onChange(() => this.measure());
  }

  measure(): void {
    const loaded = this.picker.loaded.value;
    if (!loaded) return this.activity.cancel();
    void this.activity.run("Measuring…", async (job) => {
      try {
        const rounds = await measure(loaded.model, job);
        await findGpuAdapter();
        this.reports.value = [reportOf(loaded, rounds, gpuAdapter.value), ...this.reports.value];
      } catch (error) {
        if (!job.signal.aborted) return this.picker.explain(error);
      }
    });
  }
}
