/** Unlike Blob.text(), a FileReader follows the byte-order mark of UTF-16 as well as that of UTF-8, and drops it. */
export function readText(file: Blob): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result as string);
    reader.onerror = () => reject(new Error(`The file cannot be read: ${reader.error?.message}`));
    reader.readAsText(file);
  });
}

/** Dragged text, and a file over a file field, are the browser's business. */
function bringsFile({ dataTransfer, target }: DragEvent): boolean {
  return !!dataTransfer?.types.includes("Files") && !(target instanceof HTMLInputElement && target.type === "file");
}

export function acceptDrops(zone: HTMLElement, onFile: (file: File) => void): void {
  zone.ondragover = (event) => {
    if (!bringsFile(event)) return;
    event.preventDefault();
    zone.classList.add("dropping");
  };
  zone.ondragleave = () => zone.classList.remove("dropping");
  zone.ondrop = (event) => {
    zone.classList.remove("dropping");
    const file = event.dataTransfer?.files[0];
    if (!file || !bringsFile(event)) return;
    event.preventDefault();
    onFile(file);
  };
}
