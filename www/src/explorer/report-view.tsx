// The calls and batches of the latest action.

import { useMemo } from "preact/hooks";
import { count } from "../shared/format.js";
import { Table } from "../shared/tables.js";
import { TokenLabel } from "../shared/token-strip.js";
import { type Exploration, type Report, TEXT } from "./exploration.js";
import type { BatchEntry } from "./sequences.js";

const HEADINGS = ["Batch", "Index", "Token", "Id", "Position", "Sequence", "Flags", "Output row"];

function flagsOf({ top, targets }: BatchEntry): string {
  const requests = [top && `top: ${top}`, targets && `targets: [${Array.from(targets).join(", ")}]`];
  return requests.filter(Boolean).join(", ") || "none";
}

function rowsOf(exploration: Exploration, { batches }: Report) {
  return batches.flatMap(({ entries, outputs }, batch) => {
    const outputRows = new Map(Array.from(outputs.indices, (index, row) => [index, row]));
    return entries.map((entry, index) => {
      const { token, pos, seq } = entry;
      const label = <TokenLabel bytes={exploration.bytesOf(token)} />;
      return [batch + 1, index, label, token, pos, seq, <code>{flagsOf(entry)}</code>, outputRows.get(index) ?? "none"];
    });
  });
}

interface ReportViewProps {
  exploration: Exploration;
  report: Report;
  textIsStale: boolean;
}

export function ReportView({ exploration, report, textIsStale }: ReportViewProps) {
  const { line, calls, batches, reused, stats } = report;
  const rows = useMemo(() => rowsOf(exploration, report), [report]);
  const decodes = batches.length === 0 ? [] : [`context.decode(batch) × ${batches.length}`];
  const subject = line !== TEXT ? `branch ${line}` : textIsStale ? "an earlier text" : "your text";
  return (
    <section id="sent" class="card">
      <h2>
        What was sent <small>for {subject}</small>
      </h2>
      <pre id="calls">{[...calls, ...decodes].join("\n") || "Nothing: every token was known."}</pre>
      <p id="cost" class="note">
        Decoded {count(rows.length, "token")} and reused {reused}. In all, the engine has decoded{" "}
        {count(stats.tokens, "token")} and copied out {count(stats.logitsBytesCopied, "byte")} of logits.
      </p>
      <Table id="batch" label="Batch entries" headings={HEADINGS} rows={rows} />
      <p class="note">
        An entry's outputs describe the token after it. Flagged entries take the output rows in order; the others get
        none.
      </p>
    </section>
  );
}
