// Starts the benchmark page.

import { ActivityView } from "../shared/activity-view.js";
import { CopyButton } from "../shared/controls.js";
import { acceptDrops } from "../shared/drops.js";
import { download, fileStem } from "../shared/files.js";
import { rate } from "../shared/format.js";
import { startPage } from "../shared/page.js";
import { PickerCard } from "../shared/picker-view.js";
import { Figures, Table } from "../shared/tables.js";
import { Benchmark } from "./benchmark.js";
import { GENERATED_TOKENS, PROMPT_TOKENS } from "./measure.js";
import { type Report, textOf } from "./report.js";

function ReportView({ report }: { report: Report }) {
  const text = textOf(report);
  const save = () => download(`${fileStem("benchmark", report.model)}.txt`, new Blob([text], { type: "text/plain" }));
  const rows = report.rounds.map(({ prefill, generation }, index) => [index + 1, rate(prefill), rate(generation)]);
  return (
    <section class="card result">
      <h2>{report.model}</h2>
      <Figures figures={report.figures} />
      <ul class="note notes">
        {report.notes.map((note) => (
          <li>{note}</li>
        ))}
      </ul>
      <Table label="Rounds" headings={["Round", "Prefill", "Generation"]} rows={rows} />
      <details>
        <summary>The report, with this device and browser</summary>
        <pre>{text}</pre>
      </details>
      <div class="fields">
        <CopyButton label="Copy report" text={text} showsLabel />
        <button onClick={save}>Download report</button>
      </div>
    </section>
  );
}

function Measurements({ benchmark }: { benchmark: Benchmark }) {
  const { picker, activity, reports } = benchmark;
  return (
    <>
      <div id="measuring" hidden={!picker.loaded.value} data-refocus="#again">
        <button
          id="again"
          aria-disabled={activity.busy.value}
          onClick={() => activity.busy.value || benchmark.measure()}
        >
          Measure again
        </button>
        <ActivityView id="activity" activity={activity} />
      </div>
      {reports.value.map((report) => (
        <ReportView key={report} report={report} />
      ))}
    </>
  );
}

const benchmark = new Benchmark();
startPage(
  <>
    <h1>Benchmark</h1>
    <p class="lead">
      Load a model to measure this device. After a warm-up, each of three rounds reads a prompt of {PROMPT_TOKENS}{" "}
      tokens and generates {GENERATED_TOKENS} more. The rates are medians. Keep this tab in front while it runs.
    </p>
    <PickerCard id="model" title="Model" picker={benchmark.picker} />
    <Measurements benchmark={benchmark} />
  </>,
);
acceptDrops((files) => benchmark.picker.load(files));
