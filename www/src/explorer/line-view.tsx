// One line: its coloured tokens with their alternatives, its total, and the ways to go on from it.

import { useSignal } from "@preact/signals";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { count, percent } from "../shared/format.js";
import type { Step } from "../shared/notice.js";
import { Steps } from "../shared/notice-view.js";
import { Alternative, TokenLabel, TokenStrip } from "../shared/token-strip.js";
import { bits, startsCharacter } from "../shared/tokens.js";
import { type Exploration, idsOf, type Line } from "./exploration.js";
import type { Explorer } from "./explorer.js";
import { commonPrefixLength } from "./sequences.js";

/** The surprise, in bits, at which a token's colour is strongest. */
export const FULL_AT_BITS = 16;
/** A branch shows about so many of the tokens that lead up to it, until the visitor asks for all. */
const LEAD_IN = 24;

interface LineProps {
  explorer: Explorer;
  exploration: Exploration;
  line: Line;
}

/** The tokens of a line from position `start` on. */
function Tokens({ explorer, exploration, line, start }: LineProps & { start: number }) {
  const tokens = useMemo(() => line.tokens.slice(start), [line.tokens, start]);
  function detailsOf(index: number) {
    const { bytes, logprob, alternatives } = tokens[index];
    return (
      <>
        <p class="note">
          <TokenLabel bytes={bytes} />
          {logprob === undefined
            ? " comes first, so nothing predicts it."
            : ` had ${percent(Math.exp(logprob))}: ${bits(logprob).toFixed(1)} bits`}
        </p>
        {alternatives.map((alternative) => (
          <Alternative
            bytes={exploration.bytesOf(alternative.token)}
            logprob={alternative.logprob}
            choose={() => explorer.branch(line, start + index, alternative)}
          />
        ))}
      </>
    );
  }
  return (
    <TokenStrip
      tokens={tokens}
      levelOf={(cell) => cell.bits / FULL_AT_BITS}
      shared={line.shared - start}
      detailsOf={detailsOf}
    />
  );
}

function Footer({ line: { tokens }, steps }: { line: Line; steps: Step[] }) {
  const total = tokens.reduce((sum, { logprob = 0 }) => sum + bits(logprob), 0);
  const mean = tokens.length > 1 ? `, ${(total / (tokens.length - 1)).toFixed(2)} a token` : "";
  return (
    <footer>
      <small class="total">
        {count(tokens.length, "token")} · {total.toFixed(1)} bits{mean}
      </small>
      <Steps steps={steps} />
    </footer>
  );
}

function continuing({ explorer, exploration, line }: LineProps): Step[] {
  return exploration.hasEnded(line) ? [] : [{ label: "Continue", take: () => explorer.continue(line) }];
}

export function TextView(props: LineProps) {
  const isStale = props.explorer.isStale.value;
  // A text may have thousands of tokens, which need not be drawn again when it only goes stale.
  const tokens = useMemo(() => <Tokens {...props} start={0} />, [props.line]);
  return (
    <section class={isStale ? "line stale" : "line"}>
      <h2 tabIndex={-1}>Your text {isStale && <small>as it was before your last change</small>}</h2>
      {tokens}
      <Footer line={props.line} steps={continuing(props)} />
    </section>
  );
}

function originOf({ tokens, shared }: Line, text?: Line): string {
  const common = commonPrefixLength(idsOf(tokens), idsOf(text?.tokens ?? []));
  return common >= shared ? `leaves your text after ${count(common, "token")}` : "comes from another branch or text";
}

export function BranchView(props: LineProps) {
  const { explorer, exploration, line } = props;
  const showsAll = useSignal(false);
  const cut = line.tokens.findLastIndex(({ bytes }, pos) => pos <= line.shared - LEAD_IN && startsCharacter(bytes));
  const start = showsAll.value ? 0 : Math.max(0, cut);

  const heading = useRef<HTMLHeadingElement>(null);
  useLayoutEffect(() => {
    heading.current!.focus({ preventScroll: true });
    heading.current!.parentElement!.scrollIntoView({ block: "nearest" });
  }, []);

  const steps = [
    ...continuing(props),
    { label: "Use as text", take: () => explorer.useAsText(line) },
    { label: "Remove", take: () => exploration.remove(line.number) },
  ];
  return (
    <section class="line branch" data-refocus="h2">
      <h2 ref={heading} tabIndex={-1}>
        Branch {line.number} <small>{originOf(line, exploration.scored.value)}</small>
      </h2>
      {start > 0 && (
        <button class="quiet" onClick={() => (showsAll.value = true)}>
          Show {count(start, "earlier token")}
        </button>
      )}
      <Tokens {...props} start={start} />
      <Footer line={line} steps={steps} />
    </section>
  );
}
