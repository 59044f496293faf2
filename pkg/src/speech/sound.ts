// Sound as it comes from a decoder or from the caller.

/** A fraction of a second. Its rate may differ from that of the piece before. */
export interface Piece {
  channels: Float32Array[];
  rate: number;
}

export interface Sound {
  /** In seconds. A file's header may be wrong about it. */
  duration: number;
  pieces: AsyncGenerator<Piece> | Generator<Piece>;
  /** Lets go of its file and its decoder. */
  close?: () => void;
}

const PIECE_SAMPLES = 1 << 13;

export function* piecesOf(channels: Float32Array[], rate: number): Generator<Piece> {
  for (let first = 0; first < channels[0].length; first += PIECE_SAMPLES) {
    yield { channels: channels.map((samples) => samples.subarray(first, first + PIECE_SAMPLES)), rate };
  }
}

export function* silence(length: number, rate: number): Generator<Piece> {
  for (let left = length; left > 0; left -= PIECE_SAMPLES) {
    yield { channels: [new Float32Array(Math.min(left, PIECE_SAMPLES))], rate };
  }
}

export function soundOf(channels: Float32Array[], rate: number): Sound {
  return { duration: channels[0].length / rate, pieces: piecesOf(channels, rate) };
}

export function soundOfBuffer(buffer: AudioBuffer): Sound {
  const channels = Array.from({ length: buffer.numberOfChannels }, (_, channel) => buffer.getChannelData(channel));
  return soundOf(channels, buffer.sampleRate);
}
