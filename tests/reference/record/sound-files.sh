#!/usr/bin/env bash
# Writes the samples in tests/samples/sound from speech.wav there. Piper's voice "ljspeech", which is in the public domain, spoke that.
set -euo pipefail
cd "$(dirname "$0")/../../samples/sound"

convert() {
  ffmpeg -loglevel error -y -i speech.wav "${@:2}" -bitexact "$1"
}

convert mu-law.wav -ar 8000 -c:a pcm_mulaw
convert a-law.wav -ar 8000 -c:a pcm_alaw
convert adpcm.wav -ar 8000 -c:a adpcm_ms -t 0.2
convert speech.aiff -ar 8000 -t 0.2
convert speech.mp3 -ar 44100 -af "pan=stereo|c0=c0|c1=c0" -b:a 32k
convert mono.mp3 -b:a 24k
convert speech.m4a -ar 44100 -b:a 32k
convert speech.aac -ar 22050 -b:a 24k
convert speech.flac -ar 8000
convert vorbis.ogg -ar 22050 -q:a 0
convert opus.ogg -c:a libopus -b:a 24k
convert speech.webm -c:a libopus -b:a 24k -af "pan=stereo|c0=c0|c1=c0"
convert video.mp4 -f lavfi -i color=size=32x32:rate=2 -shortest -ar 48000 -b:a 32k
convert mute.mp4 -f lavfi -i color=size=32x32:rate=2 -t 1 -an
convert gap.webm -af "asetpts=PTS+gte(T\,1)*2/TB" -c:a libopus -b:a 24k
