/** Dragged text, and a file over a file field, are the browser's business. */
function bringsFiles({ dataTransfer, target }: DragEvent): boolean {
  return !!dataTransfer?.types.includes("Files") && !(target instanceof HTMLInputElement && target.type === "file");
}

/** Those at its top: a model has none deeper. */
async function filesIn(folder: FileSystemDirectoryEntry): Promise<File[]> {
  const [reader, files] = [folder.createReader(), [] as File[]];
  for (;;) {
    const entries = await new Promise<FileSystemEntry[]>((resolve, reject) => reader.readEntries(resolve, reject));
    if (entries.length === 0) return files;
    for (const entry of entries.filter(({ isFile }) => isFile) as FileSystemFileEntry[]) {
      const file = await new Promise<File>((resolve, reject) => entry.file(resolve, reject));
      // As in a folder that a file field opened, so that the model gets the folder's name.
      files.push(Object.defineProperty(file, "webkitRelativePath", { value: `${folder.name}/${file.name}` }));
    }
  }
}

/** Anywhere on the page will do: the browser would answer a near miss by leaving the page, and its loaded models. */
export function acceptDrops(onFiles: (files: File[]) => void): void {
  const zone = document.documentElement;
  zone.ondragover = (event) => {
    if (!bringsFiles(event)) return;
    event.preventDefault();
    zone.classList.add("dropping");
  };
  zone.ondragleave = () => zone.classList.remove("dropping");
  zone.ondrop = async (event) => {
    zone.classList.remove("dropping");
    if (!bringsFiles(event)) return;
    event.preventDefault();
    const dropped = [...event.dataTransfer!.files];
    const entry = event.dataTransfer!.items[0]?.webkitGetAsEntry();
    const inside = entry?.isDirectory ? await filesIn(entry as FileSystemDirectoryEntry).catch(() => []) : [];
    if (dropped.length > 0) onFiles(inside.length > 0 ? inside : dropped);
  };
}
