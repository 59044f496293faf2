// Shows one of the lab's results: what it was made from, its figures, its plot, and where two models differ most.

import { IconButton } from "../shared/controls.js";
import { directionOf } from "../shared/direction.js";
import { count, percent, size } from "../shared/format.js";
import { Figures, Table } from "../shared/tables.js";
import { TokenLabel } from "../shared/token-strip.js";
import { spell } from "../shared/tokens.js";
import type { Lab } from "./lab.js";
import { Plot } from "./plot.js";
import { type Difference, isFinished, type Measurement, type Result, type Subject } from "./results.js";

const nats = (divergence: number) => divergence.toPrecision(3);

function SubjectView({ subject: { model, baseline, text, window, stride, chunks } }: { subject: Subject }) {
  const settings = [
    `window of ${window}`,
    stride && `stride of ${stride}`,
    chunks && `at most ${count(chunks, "chunk")}`,
  ];
  return (
    <div class="subject">
      <p>{baseline ? `${model} against ${baseline}` : model}</p>
      <p class="note">
        <bdi>{text.name}</bdi>, {count(text.characters, "character")}: “
        <bdi dir={directionOf(text.start)}>
          {text.start}
          {text.start.length < text.characters && "…"}
        </bdi>
        ”
      </p>
      <p class="note">With a {settings.filter(Boolean).join(", ")}</p>
    </div>
  );
}

function figuresOf({ estimates, final }: Measurement): Record<string, string> {
  const { perplexity, standardError, scoredTokens, chunk, chunks } = estimates.at(-1)!;
  const divergence = final?.divergence;
  return {
    Perplexity: perplexity.toFixed(4),
    "Standard error": `±${standardError.toFixed(4)}`,
    "Scored tokens": scoredTokens.toLocaleString("en"),
    Chunks: `${chunk} of ${chunks}`,
    ...(divergence && {
      "Baseline perplexity": divergence.baselinePerplexity.toFixed(4),
      "Mean KL (nats)": nats(divergence.mean),
      "99th percentile KL": nats(divergence.p99),
      "Largest KL": nats(divergence.max),
      "Same top token": percent(divergence.sameTopToken),
    }),
  };
}

function Differences({ differences }: { differences: Difference[] }) {
  const rows = differences.map(({ divergence, index, leadIn, token, topToken, baselineTopToken }) => [
    nats(divergence),
    index,
    <code dir={directionOf(leadIn)}>
      …{leadIn.replaceAll("\n", "↵")}
      <mark>{spell(token)}</mark>
    </code>,
    <TokenLabel bytes={topToken} />,
    <TokenLabel bytes={baselineTopToken} />,
  ]);
  const headings = ["KL", "Index", "In the text", "Model expects", "Baseline expects"];
  return (
    <>
      <h3>Where the models differ most</h3>
      <Table label="Tokens with the largest divergence" headings={headings} rows={rows} />
    </>
  );
}

function MeasurementView({ measurement }: { measurement: Measurement }) {
  return (
    <>
      <Figures figures={figuresOf(measurement)} />
      <Plot estimates={measurement.estimates} />
      <p class="note">The line is the running estimate. The band is one standard error either side.</p>
      {measurement.differences && <Differences differences={measurement.differences} />}
    </>
  );
}

interface ResultViewProps {
  lab: Lab;
  number: number;
  result: Result;
  isRunning: boolean;
}

export function ResultView({ lab, number, result, isRunning }: ResultViewProps) {
  const isMatrix = result.kind === "imatrix";
  const isWhole = isFinished(result);
  return (
    <section class="card result">
      <header>
        <h2>
          {isMatrix ? "Importance matrix" : "Perplexity"}{" "}
          <small>{isMatrix ? size(result.file.size) : !isWhole && (isRunning ? "so far" : "unfinished")}</small>
        </h2>
        {!isRunning && <IconButton icon="trash" label="Remove this result" onClick={() => lab.remove(number)} />}
      </header>
      <SubjectView subject={result.subject} />
      {!isMatrix && <MeasurementView measurement={result} />}
      {isWhole && (
        <div class="fields">
          <button onClick={() => lab.save(result)}>{isMatrix ? "Download matrix" : "Download results"}</button>
        </div>
      )}
    </section>
  );
}
