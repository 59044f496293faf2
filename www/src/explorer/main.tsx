// Starts the explorer page, which scores its text at every keystroke.

import { ActivityView } from "../shared/activity-view.js";
import { directionOf } from "../shared/direction.js";
import { acceptDrops } from "../shared/drops.js";
import { startPage } from "../shared/page.js";
import { PickerCard } from "../shared/picker-view.js";
import { Legend } from "../shared/token-strip.js";
import { Explorer } from "./explorer.js";
import { InspectionView } from "./inspection-view.js";
import { BranchView, FULL_AT_BITS, TextView } from "./line-view.js";
import { ReportView } from "./report-view.js";
import { SteeringView } from "./steering-view.js";

interface Props {
  explorer: Explorer;
}

function TextField({ explorer }: Props) {
  const { activity, exploration, isStale } = explorer;
  const text = explorer.text.value;
  const isLeftUnscored = exploration.value && isStale.value && !activity.busy.value && !activity.notice.value;
  return (
    <>
      <label>
        Text
        <textarea
          id="text"
          rows={3}
          dir={directionOf(text)}
          value={text}
          onInput={({ currentTarget }) => explorer.score(currentTarget.value)}
        />
      </label>
      {isLeftUnscored && (
        <p class="unscored">
          This text has not been scored.
          <button class="quiet" onClick={() => explorer.score()}>
            Score it
          </button>
        </p>
      )}
    </>
  );
}

function Lines({ explorer }: Props) {
  const exploration = explorer.exploration.value;
  if (!exploration) return <p class="empty">Load a model and type a text to see its tokens.</p>;
  const scored = exploration.scored.value;
  return (
    <div id="lines" data-refocus=".line:last-child h2">
      {!!scored?.tokens.length && <TextView explorer={explorer} exploration={exploration} line={scored} />}
      {exploration.branches.value.map((branch) => (
        <BranchView key={branch.number} explorer={explorer} exploration={exploration} line={branch} />
      ))}
    </div>
  );
}

function Insides({ explorer }: Props) {
  const exploration = explorer.exploration.value;
  if (!exploration) return null;
  const inspection = exploration.inspection.value;
  return (
    <>
      {inspection && <InspectionView explorer={explorer} exploration={exploration} inspection={inspection} />}
      <SteeringView steering={explorer.steering} />
    </>
  );
}

function LatestReport({ explorer }: Props) {
  const exploration = explorer.exploration.value;
  const report = exploration?.report.value;
  return report ? <ReportView exploration={exploration} report={report} textIsStale={explorer.isStale.value} /> : null;
}

const explorer = new Explorer();
startPage(
  <>
    <h1>Logits explorer</h1>
    <p class="lead">
      Each token is coloured by how much it surprised the model. Point at one, or reach it with Tab and the arrow keys,
      to see the alternatives. Choose one to branch from there. Further down you can look inside the model, and steer
      it.
    </p>
    <PickerCard id="model" title="Model" picker={explorer.picker} />
    <section id="exploration" class="card" aria-label="Tokens" data-refocus="#text">
      <TextField explorer={explorer} />
      <Lines explorer={explorer} />
      <Legend low="Expected" high={`Surprising (${FULL_AT_BITS}+ bits)`} />
      <ActivityView id="activity" activity={explorer.activity} />
    </section>
    <Insides explorer={explorer} />
    <LatestReport explorer={explorer} />
  </>,
);
acceptDrops((files) => explorer.picker.load(files));
