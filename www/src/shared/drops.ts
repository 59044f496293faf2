/** Dragged text, and a file over a file field, are the browser's business. */
function bringsFiles({ dataTransfer, target }: DragEvent): boolean {
  return !!dataTransfer?.types.includes("Files") && !(target instanceof HTMLInputElement && target.type === "file");
}

/** A folder is read a few entries at a time. */
async function entriesIn(folder: FileSystemDirectoryEntry): Promise<FileSystemEntry[]> {
  const [reader, entries] = [folder.createReader(), [] as FileSystemEntry[]];
  for (;;) {
    const some = await new Promise<FileSystemEntry[]>((resolve, reject) => reader.readEntries(resolve, reject));
    if (some.length === 0) return entries;
    entries.push(...some);
  }
}

/** Each file gets its path, as from a file field. The package tells a model's own files from a subfolder's by that. */
async function filesIn(entry: FileSystemEntry): Promise<File[]> {
  if (entry.isFile) {
    const file = await new Promise<File>((resolve, reject) => (entry as FileSystemFileEntry).file(resolve, reject));
    return [Object.defineProperty(file, "webkitRelativePath", { value: entry.fullPath.slice(1) })];
  }
  // Hidden folders such as .git hold a great many files, and none of a model's.
  const entries = (await entriesIn(entry as FileSystemDirectoryEntry)).filter(({ name }) => !name.startsWith("."));
  return (await Promise.all(entries.map(filesIn))).flat();
}

/** A folder that is empty, or cannot be read whole, stands for itself. Reading that as a file fails with its name. */
async function filesOf(item: DataTransferItem): Promise<File[]> {
  const [file, entry] = [item.getAsFile(), item.webkitGetAsEntry()];
  const inside = entry?.isDirectory ? await filesIn(entry).catch(() => []) : [];
  return inside.length > 0 || !file ? inside : [file];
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
    const files = (await Promise.all([...event.dataTransfer!.items].map(filesOf))).flat();
    if (files.length > 0) onFiles(files);
  };
}
