// Shows a message's pictures.

import { useSignal } from "@preact/signals";
import { useEffect } from "preact/hooks";
import { IconButton } from "../shared/controls.js";
import { blobOf } from "./attachments.js";
import type { Picture } from "./conversation.js";
import type { PictureFile } from "./records.js";

interface StripProps<Kind extends Picture> {
  pictures: readonly Kind[];
  fileOf: (picture: Kind) => PictureFile | Promise<PictureFile | undefined>;
  /** With this they are thumbnails, each with a button that takes it out. */
  remove?: (picture: Kind) => void;
}

function Shown({ name, open }: { name: string; open: () => Promise<PictureFile | undefined> }) {
  /** It is null if the file is not to be had. */
  const address = useSignal<string | null>();
  useEffect(() => {
    const opened = open().then((file) => (address.value = file ? URL.createObjectURL(blobOf(file)) : null));
    opened.catch(() => (address.value = null));
    return () => void opened.then((url) => url && URL.revokeObjectURL(url), Boolean);
  }, []);
  if (address.value === null) return <small>“{name}” cannot be read</small>;
  return address.value ? <img src={address.value} alt={name} title={name} /> : null;
}

export function PictureStrip<Kind extends Picture>({ pictures, fileOf, remove }: StripProps<Kind>) {
  if (pictures.length === 0) return null;
  return (
    <ul class={remove ? "pictures thumbnails" : "pictures"} aria-label="Pictures">
      {pictures.map((picture) => (
        <li key={picture.id}>
          <Shown name={picture.name} open={async () => fileOf(picture)} />
          {remove && <IconButton icon="close" label={`Remove “${picture.name}”`} onClick={() => remove(picture)} />}
        </li>
      ))}
    </ul>
  );
}
