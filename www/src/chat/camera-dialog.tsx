// The dialog in which a photo is taken. The camera is on only while it is open.

import { type Signal, useSignal } from "@preact/signals";
import { useLayoutEffect, useRef } from "preact/hooks";
import { Dialog } from "../shared/controls.js";
import { NoticeView } from "../shared/notice-view.js";
import type { Notice } from "../shared/notice.js";
import { deviceRefusal } from "./devices.js";

/** These are wishes, so any camera will do. */
const CAMERA: MediaTrackConstraints = { facingMode: "environment", width: 1920 };

function Viewfinder({ onPhoto }: { onPhoto: (photo: File) => void }) {
  const video = useRef<HTMLVideoElement>(null);
  const [isReady, failure] = [useSignal(false), useSignal<Notice>()];
  useLayoutEffect(() => {
    const [element, started] = [video.current!, navigator.mediaDevices.getUserMedia({ video: CAMERA })];
    started.then(
      (stream) => (element.srcObject = stream),
      (cause) => (failure.value = deviceRefusal("camera", cause)),
    );
    return () => void started.then((stream) => stream.getTracks().forEach((track) => track.stop()), Boolean);
  }, []);

  async function take(): Promise<void> {
    const canvas = new OffscreenCanvas(video.current!.videoWidth, video.current!.videoHeight);
    canvas.getContext("2d")!.drawImage(video.current!, 0, 0);
    isReady.value = false;
    const photo = await canvas.convertToBlob({ type: "image/jpeg" });
    onPhoto(new File([photo], "Photo", { type: photo.type }));
  }

  return (
    <>
      <video ref={video} hidden={!!failure.value} autoplay muted playsinline onPlaying={() => (isReady.value = true)} />
      <NoticeView notice={failure.value} />
      <button class="primary" disabled={!isReady.value} onClick={() => void take()}>
        Take the photo
      </button>
    </>
  );
}

export function CameraDialog({ open, onPhoto }: { open: Signal<boolean>; onPhoto: (photo: File) => unknown }) {
  return (
    <Dialog id="camera" title="Camera" open={open}>
      {open.value && <Viewfinder onPhoto={(photo) => ((open.value = false), onPhoto(photo))} />}
    </Dialog>
  );
}
