// The inside of the model at one token: its attention drawn over the text, and the logit lens by layer.

import { useSignal } from "@preact/signals";
import { useMemo } from "preact/hooks";
import { percent } from "../shared/format.js";
import { Alternative, Legend, TokenLabel, TokenStrip } from "../shared/token-strip.js";
import type { Cell } from "../shared/tokens.js";
import type { Exploration, LineToken } from "./exploration.js";
import type { Explorer } from "./explorer.js";
import type { Head, Inspection } from "./inspection.js";

interface Props {
  explorer: Explorer;
  exploration: Exploration;
  inspection: Inspection<LineToken>;
}

function HeadFields({
  inspection: { attention },
  shown,
  choose,
}: Props & { shown: Head; choose: (head: Head) => void }) {
  const { layer, head } = shown;
  return (
    <>
      <label class="narrow">
        Layer
        <select
          name="layer"
          value={layer}
          onInput={({ currentTarget }) => choose({ layer: Number(currentTarget.value), head })}
        >
          {Array.from(attention.keys(), (one) => (
            <option>{one}</option>
          ))}
        </select>
      </label>
      <label class="narrow">
        Head
        <select
          name="head"
          value={head ?? ""}
          onInput={({ currentTarget: { value } }) => choose({ layer, head: value ? Number(value) : undefined })}
        >
          <option value="">All</option>
          {attention.get(layer)!.map((_, one) => (
            <option>{one}</option>
          ))}
        </select>
      </label>
    </>
  );
}

function AttentionView(props: Props) {
  const { explorer, inspection } = props;
  const { tokens, pos, attention } = inspection;
  const notable = useMemo(() => inspection.notableHeads(), [inspection]);
  // A head that was picked from the lists stays, so that it can be followed from token to token.
  const [picked, suggested] = [useSignal<Head>(), useSignal<Head>()];
  const shown = picked.value ??
    notable.find((one) => one === suggested.value) ??
    notable.at(0) ?? { layer: [...attention.keys()][0] };
  const weights = inspection.weightsOf(shown);
  const most = Math.max(...weights.subarray(Math.min(1, pos)));
  const shareOf = ({ positions }: Cell) =>
    positions.reduce((sum, at) => sum + (at > 0 || pos === 0 ? (weights[at] ?? 0) : 0), 0);

  const detailsOf = (at: number) => (
    <p class="note">
      <TokenLabel bytes={tokens[at].bytes} />
      {at > pos ? " comes later, and cannot be seen." : ` gets ${percent(weights[at])} of the attention.`}
    </p>
  );
  return (
    <div id="attention">
      <TokenStrip
        tokens={tokens}
        levelOf={(cell) => shareOf(cell) / (most || 1)}
        detailsOf={detailsOf}
        choice={{ pos, choose: (at) => explorer.inspect(tokens, at) }}
      />
      <div class="fields">
        <div class="steps" role="group" aria-label="Heads that look hard at one token">
          {notable.map((gaze) => (
            <button
              class="quiet"
              aria-pressed={gaze.layer === shown.layer && gaze.head === shown.head}
              onClick={() => ([picked.value, suggested.value] = [undefined, gaze])}
            >
              A head that looks at <TokenLabel bytes={tokens[gaze.pos].bytes} /> {percent(gaze.weight, 0)}
            </button>
          ))}
        </div>
        <HeadFields {...props} shown={shown} choose={(head) => (picked.value = head)} />
      </div>
      <Legend low="Ignored" high="Looked at most" />
      {pos > 0 && (
        <p class="note">
          The first token gets {percent(weights[0], 0)}, and is left uncoloured: heads rest there when they find nothing
          to look at.
        </p>
      )}
    </div>
  );
}

function LensView({ exploration, inspection }: Props) {
  const { guesses, answer, settledAt } = inspection;
  return (
    <div id="lens">
      <h3>What each layer would say next</h3>
      <p>
        The model's guess is <TokenLabel bytes={exploration.bytesOf(answer.token)} />, with{" "}
        {percent(Math.exp(answer.logprob), 0)}. It settles on that in layer {settledAt}, of layers 0 to{" "}
        {guesses.length - 1}.
      </p>
      <ol>
        {guesses.map(([best, ...others], layer) => (
          <li class={best.token === answer.token ? "answer" : undefined}>
            <small>Layer {layer}</small>
            <Alternative bytes={exploration.bytesOf(best.token)} logprob={best.logprob} />
            <small>
              {others.map(({ token }) => (
                <TokenLabel bytes={exploration.bytesOf(token)} />
              ))}
            </small>
          </li>
        ))}
      </ol>
      <p class="note">
        This is the logit lens: a layer's hidden state is read as if it were the last. Early layers are not trained for
        that, and often give nonsense.
      </p>
    </div>
  );
}

export function InspectionView(props: Props) {
  const { tokens, pos, attention } = props.inspection;
  const isStale = props.explorer.isStale.value || tokens !== props.exploration.scored.value?.tokens;
  // The text may have thousands of tokens, which need not be drawn again when it only goes stale.
  const parts = useMemo(
    () => [attention.size > 0 && <AttentionView {...props} />, <LensView {...props} />],
    [props.inspection],
  );
  return (
    <section id="inside" class={isStale ? "card stale" : "card"}>
      <h2>
        Inside the model, as it reads <TokenLabel bytes={tokens[pos].bytes} />{" "}
        {isStale && <small>in an earlier text</small>}
      </h2>
      <p class="note">
        To guess what comes next, each attention head looks back at some of the text. Choose any token to see from
        there.
      </p>
      {parts}
    </section>
  );
}
