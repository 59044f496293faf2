// Plots the running estimate of perplexity and its standard error, in SVG.

import { useSignal } from "@preact/signals";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { PerplexityEstimate } from "weft-llm";

const HEIGHT = 256;
const MARGIN = { top: 10, right: 16, bottom: 40, left: 52 };

/** A handful of round numbers from `low` to `high`. */
function ticks(low: number, high: number, leastSpacing = 0): number[] {
  const rough = Math.max((high - low) / 6, leastSpacing);
  const magnitude = 10 ** Math.floor(Math.log10(rough));
  const spacing = magnitude * ([1, 2, 5].find((factor) => factor * magnitude >= rough) ?? 10);
  const first = Math.ceil(low / spacing);
  return Array.from({ length: Math.floor(high / spacing) - first + 1 }, (_, index) => (first + index) * spacing);
}

const lower = ({ perplexity, standardError }: PerplexityEstimate) => perplexity - standardError;
const upper = ({ perplexity, standardError }: PerplexityEstimate) => perplexity + standardError;
const label = (value: number) => value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 4 });

function Shapes({ estimates, width }: { estimates: readonly PerplexityEstimate[]; width: number }) {
  const points = estimates.filter((estimate) => Number.isFinite(upper(estimate)));
  const last = points.at(-1);
  if (!last) return null;
  const low = 0.98 * points.reduce((least, point) => Math.min(least, lower(point)), Infinity);
  const high = 1.02 * points.reduce((most, point) => Math.max(most, upper(point)), 0);

  const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, HEIGHT - MARGIN.bottom];
  const x = (chunk: number) => left + (right - left) * (last.chunks > 1 ? (chunk - 1) / (last.chunks - 1) : 0.5);
  const y = (value: number) => bottom - ((bottom - top) * (value - low)) / (high - low);
  const trace = (value: typeof lower) => points.map((point) => `${x(point.chunk)},${y(value(point))}`);

  return (
    <>
      {ticks(low, high).map((value) => (
        <>
          <line class="grid" x1={left} x2={right} y1={y(value)} y2={y(value)} />
          <text x={left - 8} y={y(value) + 4} text-anchor="end">
            {label(value)}
          </text>
        </>
      ))}
      {ticks(1, last.chunks, 1).map((chunk) => (
        <text x={x(chunk)} y={bottom + 18} text-anchor="middle">
          {chunk}
        </text>
      ))}
      <text x={(left + right) / 2} y={HEIGHT - 4} text-anchor="middle">
        Chunk
      </text>
      <polygon class="band" points={[...trace(upper), ...trace(lower).reverse()].join(" ")} />
      <polyline class="estimate" points={trace(({ perplexity }) => perplexity).join(" ")} />
      <circle cx={x(last.chunk)} cy={y(last.perplexity)} r={4} />
    </>
  );
}

/** The plot is drawn at its real width instead of being scaled, so that its labels stay legible on a phone. */
export function Plot({ estimates }: { estimates: readonly PerplexityEstimate[] }) {
  const svg = useRef<SVGSVGElement>(null);
  const width = useSignal(0);
  useLayoutEffect(() => {
    const measure = () => void (width.value = svg.current!.getBoundingClientRect().width);
    const observer = new ResizeObserver(measure);
    observer.observe(svg.current!);
    measure();
    return () => observer.disconnect();
  }, []);
  return (
    <svg
      ref={svg}
      class="plot"
      height={HEIGHT}
      role="img"
      aria-label="The running perplexity and its error band, by chunk"
    >
      <Shapes estimates={estimates} width={width.value} />
    </svg>
  );
}
