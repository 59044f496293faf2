// Decodes a file of sound or video, which is known by its bytes and never by its name.
//
// Mediabunny takes it apart packet by packet, and has WebCodecs decode whatever is not plain samples. What those two do not
// know, Web Audio may. But that decodes a whole file at once.

import * as media from "mediabunny";
import { mediaTypeOf } from "../../bindings/weft_audio.js";
import * as check from "../shared/check.js";
import { messageOf } from "../shared/errors.js";
import { joinedFilesIn } from "./joined-files.js";
import { type Piece, piecesOf, silence, type Sound, soundOfBuffer } from "./sound.js";

/** All but playlists, which name further files. */
const FORMATS = [
  media.MP4,
  media.QTFF,
  media.MATROSKA,
  media.WEBM,
  media.WAVE,
  media.OGG,
  media.FLAC,
  media.MP3,
  media.ADTS,
  media.MPEG_TS,
];
/** In seconds. A track's shorter gaps are only rounded times, and its longer ones are jumps of the clock. */
const GAP = { least: 0.1, most: 600 };
/** Web Audio gives its result at this rate. The one that Whisper needs spares memory, and a second resampling. */
const WEB_AUDIO_RATE = 16_000;
/** Enough to tell a file's format. */
const START_BYTES = 4096;
const ADVICE = ", which cannot be decoded here; convert it to plain WAV, as with ffmpeg -i FILE out.wav";

/** The pieces of a track, with silence where it has none, so that their times are those of a player. */
async function* trackPieces(track: media.InputAudioTrack, origin: number): AsyncGenerator<Piece> {
  // Chromium's decoders number their samples without gaps. These codecs give one for each packet, which has the true time.
  const hasShortPackets = ["opus", "aac"].includes((await track.getCodec()) ?? "");
  const packets = hasShortPackets
    ? new media.EncodedPacketSink(track).packets(undefined, undefined, { metadataOnly: true })
    : undefined;
  let due = origin;
  for await (const sample of new media.AudioSampleSink(track).samples()) {
    const { duration, sampleRate: rate } = sample;
    const stated = (await packets?.next())?.value?.timestamp ?? -Infinity;
    const timestamp = stated > sample.timestamp + GAP.least ? stated : sample.timestamp;
    // What lies before the start only primes the decoder.
    const primer = Math.max(0, Math.round((origin - timestamp) * rate));
    const channels = Array.from({ length: sample.numberOfChannels }, (_, planeIndex) => {
      const samples = new Float32Array(sample.numberOfFrames);
      sample.copyTo(samples, { planeIndex, format: "f32-planar" });
      return samples.subarray(primer);
    });
    sample.close();
    const gap = timestamp - due;
    if (gap > GAP.least && gap < GAP.most) yield* silence(Math.round(gap * rate), rate);
    yield* piecesOf(channels, rate);
    due = gap > -GAP.least && gap <= GAP.least ? due + duration : timestamp + duration;
  }
}

async function* withTypedErrors(first: Piece, rest: AsyncGenerator<Piece>, format: string): AsyncGenerator<Piece> {
  try {
    yield first;
    yield* rest;
  } catch (cause) {
    check.refuseField("file", `is ${format}, and is damaged: ${messageOf(cause)}`);
  }
}

/** WebKitGTK has WebCodecs, but that never answers for Vorbis, and crashes the page on some Opus. */
function hasFaultyDecoders(): boolean {
  const agent = globalThis.navigator?.userAgent ?? "";
  return /Linux.*AppleWebKit\/6/.test(agent);
}

/** Why a file gave no sound, as the arguments of `refuseField`. */
type Refusal = [problem: string, code?: "unsupported"];

async function decodeInPieces(file: Blob): Promise<Sound | Refusal | undefined> {
  // Without a handler, a read ahead that fails would be an unhandled rejection. The read that needs those bytes fails too.
  const source = new media.BlobSource(file, {
    maxCacheSize: 1 << 20,
    useStreamReader: false,
    handleUnhandledError() {},
  });
  const input = new media.Input({ source, formats: FORMATS });
  let [format, isInUse] = ["", false];
  try {
    format = (await input.getFormat()).name;
    const track = await input.getPrimaryAudioTrack();
    if (!track) return [`is ${format} without a track of sound`];
    const codec = await track.getCodec();
    format += ` with ${codec ?? String(await track.getInternalCodecId())}`;
    const isPlain = media.PCM_AUDIO_CODECS.some((plain) => plain === codec);
    if ((!isPlain && hasFaultyDecoders()) || !(await track.canDecode())) return [`is ${format}`, "unsupported"];
    const origin = Math.max(0, await input.getFirstTimestamp());
    const [end, pieces] = [
      (await track.getDurationFromMetadata()) ?? (await track.computeDuration()),
      trackPieces(track, origin),
    ];
    const first = await pieces.next();
    if (first.done) return [`is ${format}, and holds no sound`];
    isInUse = true;
    return {
      duration: end - origin,
      pieces: withTypedErrors(first.value, pieces, format),
      close: () => input.dispose(),
    };
  } catch (cause) {
    const problem = messageOf(cause);
    if (!format) return undefined;
    return /^unsupported/i.test(problem)
      ? [`is ${format} (${problem})`, "unsupported"]
      : [`is ${format}, and is cut short or damaged: ${problem}`];
  } finally {
    if (!isInUse) input.dispose();
  }
}

async function decodeWhole(file: Blob): Promise<Sound> {
  return soundOfBuffer(await new OfflineAudioContext(1, 1, WEB_AUDIO_RATE).decodeAudioData(await file.arrayBuffer()));
}

function unknownFormat(start: Uint8Array): Refusal {
  const bytes = JSON.stringify(String.fromCharCode(...start.subarray(0, 12)));
  return [`is ${mediaTypeOf(start) ?? `of an unknown format that starts with ${bytes}`}`, "unsupported"];
}

/** A recorder that crashes leaves the header of an empty WAV file. Mediabunny reads on if the outer size is 0. */
function withOpenEnd(file: Blob, start: Uint8Array): Blob {
  const header = /^RIFF.{4}WAVE.*?data\0{4}/s.exec(String.fromCharCode(...start))?.[0];
  const isUnfinished = header && new DataView(start.buffer).getUint32(4, true) <= header.length;
  return isUnfinished ? new Blob(["RIFF\0\0\0\0", file.slice(8)]) : file;
}

async function decodeOne(file: Blob, start: Uint8Array): Promise<Sound> {
  const outcome = (await decodeInPieces(withOpenEnd(file, start))) ?? unknownFormat(start);
  if (!Array.isArray(outcome)) return outcome;
  const [problem, code] = outcome;
  return decodeWhole(file).catch(() => check.refuseField("file", problem + (code ? ADVICE : ""), code));
}

export async function decodeFile(file: Blob): Promise<Sound> {
  if (file.size === 0) check.refuseField("file", "is empty");
  const unreadable = (cause: unknown) => check.refuseField("file", `cannot be read: ${messageOf(cause)}`);
  const start = new Uint8Array(await file.slice(0, START_BYTES).arrayBuffer().catch(unreadable));
  // Both Mediabunny and Chromium open this, and take its samples for little-endian ones.
  if (String.fromCharCode(...start).startsWith("RIFX"))
    check.refuseField("file", `is big-endian WAVE${ADVICE}`, "unsupported");
  const [first, ...rest] = await joinedFilesIn(file, start).catch(unreadable);
  let sound = await decodeOne(first, start);
  async function* pieces(): AsyncGenerator<Piece> {
    yield* sound.pieces;
    for (const part of rest) {
      sound.close?.();
      yield* (sound = await decodeOne(part, start)).pieces;
    }
  }
  return { duration: (sound.duration * file.size) / first.size, pieces: pieces(), close: () => sound.close?.() };
}
