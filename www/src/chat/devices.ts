// What a visitor is told when the camera or the microphone does not start.

import { errorNotice, type Notice } from "../shared/notice.js";

export function deviceRefusal(device: "camera" | "microphone", cause: unknown): Notice {
  const isDenied = cause instanceof DOMException && cause.name === "NotAllowedError";
  const text = isDenied
    ? `This page may not use the ${device}. You can allow that in the browser's settings for the site.`
    : `No ${device} could be started. Another program may be using it.`;
  return errorNotice(text, cause);
}
