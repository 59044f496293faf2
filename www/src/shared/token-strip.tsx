// A run of tokens coloured by some measure, with a pop-up for the one that is pointed at or has the focus.

import { autoUpdate, computePosition, flip, hide, inline, shift, size } from "@floating-ui/dom";
import { useSignal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { percent } from "./format.js";
import { type Cell, cellsOf, paragraphsOf, type ScoredToken, spell } from "./tokens.js";

/** A line breaks before such a token, and not after its space, which would cut it in two. A long one has to break. */
const STARTS_WORD = /^ \S{1,20}$/;

export function TokenLabel({ bytes }: { bytes: ArrayLike<number> }) {
  return <code dir="auto">{spell(bytes)}</code>;
}

/** A row of the pop-up, filled as far as its probability. With `choose` it is a button. */
export function Alternative({ bytes, logprob, choose }: Required<ScoredToken> & { choose?: () => void }) {
  const share = percent(Math.exp(logprob));
  const Row = choose ? "button" : "div";
  return (
    <Row class="alternative" style={{ "--share": share }} onClick={choose}>
      <TokenLabel bytes={bytes} />
      <span>{share}</span>
    </Row>
  );
}

/**
 * Keeps the pop-up in the window, below its token or else above, and hides it while the token is scrolled away. It
 * touches the token, so that the pointer can reach it without crossing another. Returns a function that ends this.
 */
function attach(popup: HTMLElement, token: Element): () => void {
  const padding = 8;
  const fitHeight = size({
    padding,
    apply: ({ availableHeight }) => void (popup.style.maxHeight = `${availableHeight}px`),
  });
  const middleware = [inline(), flip({ padding, crossAxis: false }), shift({ padding }), fitHeight, hide()];
  async function place(): Promise<void> {
    const { x, y, middlewareData } = await computePosition(token, popup, { strategy: "fixed", middleware });
    const visibility = middlewareData.hide?.referenceHidden ? "hidden" : "";
    Object.assign(popup.style, { left: `${x}px`, top: `${y}px`, visibility });
  }
  return autoUpdate(token, popup, () => void place(), { elementResize: false });
}

interface TokenStripProps {
  tokens: readonly ScoredToken[];
  /** The strength of a token's colour, which is full from 1 on. */
  levelOf: (cell: Cell) => number;
  /** So many tokens at the start are another line's too. The Tab key first stops after them. */
  shared?: number;
  /** The pop-up's content for the token at a position. */
  detailsOf: (pos: number) => ComponentChildren;
  /** One position is marked, and a click or the Enter key chooses another. */
  choice?: { pos: number; choose: (pos: number) => void };
}

/** The Tab key stops once in the strip, and the arrow keys move within it. */
export function TokenStrip({ tokens, levelOf, shared = 0, detailsOf, choice }: TokenStripProps) {
  const cells = useMemo(() => cellsOf(tokens), [tokens]);
  const paragraphs = useMemo(() => paragraphsOf(cells), [cells]);
  const visited = useSignal<number>();
  const isOpen = useSignal(false);
  const strip = useRef<HTMLDivElement>(null);
  const popup = useRef<HTMLDivElement>(null);

  const isShared = ({ positions }: Cell) => positions.at(-1)! < shared;
  // The tokens may have changed since the visit, so the current cell is always looked up among the present ones.
  const current = cells.at(visited.value ?? Infinity) ?? cells.find((cell) => !isShared(cell)) ?? cells.at(-1);
  const opened = isOpen.value && current?.index === visited.value ? current : undefined;
  const elementOf = (index: number) => strip.current!.querySelectorAll<HTMLElement>(".token")[index];
  useLayoutEffect(() => opened && attach(popup.current!, elementOf(opened.index)), [opened]);

  function open({ index }: Cell): void {
    visited.value = index;
    isOpen.value = true;
  }
  const close = () => void (isOpen.value = false);
  function press(cell: Cell): void {
    open(cell);
    choice?.choose(cell.positions.at(-1)!);
  }

  // On iOS, a tap on plain text takes the focus from nothing, and so would leave the pop-up open.
  useLayoutEffect(() => {
    const closeIfOutside = ({ target }: Event) => strip.current!.contains(target as Node) || close();
    addEventListener("pointerdown", closeIfOutside);
    return () => removeEventListener("pointerdown", closeIfOutside);
  }, []);

  function onTokenKey(event: KeyboardEvent, cell: Cell, direction: string): void {
    const rightwards = direction === "rtl" ? -1 : 1;
    const moves: Partial<Record<string, number>> = {
      ArrowLeft: cell.index - rightwards,
      ArrowRight: cell.index + rightwards,
      Home: 0,
      End: cells.length - 1,
    };
    const target = moves[event.key];
    if (target !== undefined) elementOf(target)?.focus();
    else if (event.key !== "Enter" && event.key !== " ") return;
    else if (opened === cell && !choice) popup.current!.querySelector("button")?.focus();
    else press(cell);
    event.preventDefault();
  }

  /** A pop-up that the keyboard moves along slides out from under a resting pointer, and must stay open then. */
  function onPointerLeave({ pointerType }: PointerEvent): void {
    if (pointerType !== "touch" && !strip.current!.querySelector(":focus-visible")) close();
  }

  function onEscape(event: KeyboardEvent): void {
    if (event.key !== "Escape" || !opened) return;
    event.stopPropagation();
    elementOf(opened.index).focus();
    close();
  }

  const tokenOf = (cell: Cell, direction: string) => (
    <span
      class={["token", isShared(cell) && "shared", STARTS_WORD.test(cell.text) && "word"].filter(Boolean).join(" ")}
      style={{ "--level": Math.min(1, levelOf(cell)) }}
      role="button"
      tabIndex={cell === current ? 0 : -1}
      aria-label={cell.text.trim() === "" ? "White space" : undefined}
      aria-expanded={cell === opened}
      aria-current={choice && cell.positions.includes(choice.pos)}
      onPointerEnter={({ pointerType }) => pointerType !== "touch" && open(cell)}
      onFocus={() => open(cell)}
      onClick={() => press(cell)}
      onKeyDown={(event) => onTokenKey(event, cell, direction)}
    >
      {cell.text.replaceAll("\n", "↵")}
    </span>
  );

  return (
    <div
      ref={strip}
      class="strip"
      data-refocus=".token[tabindex='0']"
      onKeyDown={onEscape}
      onPointerLeave={onPointerLeave}
      onFocusOut={({ relatedTarget }) => popup.current?.contains(relatedTarget as Node | null) || close()}
    >
      <div class="tokens">
        {paragraphs.map(({ cells, direction, indentation }) => (
          <div dir={direction} style={{ textIndent: `${indentation}ch` }}>
            {cells.map((cell) => [STARTS_WORD.test(cell.text) && <wbr />, tokenOf(cell, direction)])}
          </div>
        ))}
      </div>
      {opened && (
        <div
          ref={popup}
          class="alternatives"
          role="group"
          aria-label={choice ? "Details" : "Alternatives"}
          // Safari gives a clicked button no focus, so a click on an alternative would look like leaving the strip.
          onMouseDown={(event) => event.preventDefault()}
        >
          {opened.positions.map(detailsOf)}
        </div>
      )}
    </div>
  );
}

export function Legend({ low, high }: { low: string; high: string }) {
  return (
    <p class="legend">
      {low} <span class="ramp" /> {high}
    </p>
  );
}
