// Plays a file beside its transcript, which follows along and can be clicked to jump.

import { type ReadonlySignal, useComputed, useSignal } from "@preact/signals";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { directionOf } from "../shared/direction.js";
import { clock } from "../shared/format.js";
import type { Cue } from "./transcription.js";

/** A player may report a time a little before the one that it was sent to. */
const ROUNDING = 0.01;

/** A cue's text, with a mark on the word that is being spoken. */
function SpokenText({ cue: { text, words }, time }: { cue: Cue; time: ReadonlySignal<number> }) {
  const count = useComputed(() => words.filter(({ start }) => start <= time.value + ROUNDING).length).value;
  let [start, end] = [0, 0];
  for (const { word } of words.slice(0, count)) {
    start = Math.max(end, text.indexOf(word, end));
    end = start + word.length;
  }
  return (
    <>
      {text.slice(0, start)}
      {count > 0 && <mark>{text.slice(start, end)}</mark>}
      {text.slice(end)}
    </>
  );
}

export function Player({ file, url, cues }: { file: File; url: string; cues: ReadonlySignal<readonly Cue[]> }) {
  const [media, list] = [useRef<HTMLVideoElement>(null), useRef<HTMLOListElement>(null)];
  const [time, isPlaying, hasPicture, isBroken] = [useSignal(-1), useSignal(false), useSignal(false), useSignal(false)];
  const current = useComputed(() => cues.value.findLast(({ start }) => start <= time.value + ROUNDING)).value;

  // A player's own events come too seldom to follow single words.
  useEffect(() => {
    let frame = requestAnimationFrame(function follow() {
      if (!isPlaying.value) return;
      time.value = media.current!.currentTime;
      frame = requestAnimationFrame(follow);
    });
    return () => cancelAnimationFrame(frame);
  }, [isPlaying.value]);

  // Only the list scrolls, so that the player stays where it is.
  useLayoutEffect(() => {
    const item = list.current!.querySelector<HTMLElement>("[aria-current]");
    if (item) list.current!.scrollTo({ top: item.offsetTop - list.current!.clientHeight / 3 });
  }, [current]);

  function playFrom(start: number): void {
    time.value = media.current!.currentTime = start;
    // A file that cannot be played has its note already.
    media.current!.play().catch(() => {});
  }

  return (
    <>
      <video
        ref={media}
        class={hasPicture.value ? undefined : "sound"}
        aria-label={file.name}
        src={url}
        hidden={isBroken.value}
        controls
        playsinline
        onLoadedMetadata={({ currentTarget }) => (hasPicture.value = currentTarget.videoWidth > 0)}
        onError={() => (isBroken.value = true)}
        onPlay={() => (isPlaying.value = true)}
        onPause={() => (isPlaying.value = false)}
        onSeeked={({ currentTarget }) => (time.value = currentTarget.currentTime)}
      />
      {isBroken.value && <p class="note">This browser cannot play the file.</p>}
      <ol id="cues" ref={list} aria-label="Transcript">
        {cues.value.map((cue) => (
          <li key={cue} aria-current={cue === current || undefined}>
            <button class="quiet" aria-label={`Play from ${clock(cue.start)}`} onClick={() => playFrom(cue.start)}>
              {clock(cue.start)}
            </button>
            <p dir={directionOf(cue.text)}>{cue === current ? <SpokenText cue={cue} time={time} /> : cue.text}</p>
          </li>
        ))}
      </ol>
    </>
  );
}
