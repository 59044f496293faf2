// The "‹ 2 / 3 ›" under a message that has several versions.

import { useLayoutEffect, useRef } from "preact/hooks";
import { IconButton } from "../shared/controls.js";
import type { ShownTurn, Turn } from "./conversation.js";
import type { Follower } from "./scrolling.js";

const STEPS: Partial<Record<string, number>> = { ArrowLeft: -1, ArrowRight: 1 };

interface PagerProps extends ShownTurn {
  follower: Follower;
  show: (version: Turn) => void;
}

/** It stays where it is in the window while the versions change, ready for the next press. */
export function Pager({ turn, versions, follower, show }: PagerProps) {
  const root = useRef<HTMLDivElement>(null);
  const scrollBack = useRef<(() => void) | undefined>(undefined);
  useLayoutEffect(() => {
    scrollBack.current?.();
    scrollBack.current = undefined;
  }, [turn.id]);
  if (versions.length < 2) return null;

  const index = versions.indexOf(turn);
  function move(step: number): void {
    const version = versions[index + step];
    if (!version) return;
    scrollBack.current = follower.pin(root.current!);
    show(version);
  }

  function onKeyDown(event: KeyboardEvent): void {
    const step = STEPS[event.key];
    // With Alt or Command, an arrow is the browser's Back or Forward.
    if (!step || event.altKey || event.metaKey) return;
    event.preventDefault();
    move(step);
  }

  // The buttons are only marked as disabled, since a truly disabled button would lose the focus.
  const isLast = index === versions.length - 1;
  return (
    <div
      ref={root}
      class="pager"
      role="group"
      aria-label={`Version ${index + 1} of ${versions.length}`}
      onKeyDown={onKeyDown}
    >
      <IconButton icon="left" label="Previous version" aria-disabled={index === 0} onClick={() => move(-1)} />
      <span aria-hidden="true">
        {index + 1} / {versions.length}
      </span>
      <IconButton icon="right" label="Next version" aria-disabled={isLast} onClick={() => move(1)} />
    </div>
  );
}
