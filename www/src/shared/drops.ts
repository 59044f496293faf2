// Lets a visitor drop files and folders on a page.

/** Dragged text is left to the browser. */
const bringsFiles = ({ dataTransfer }: DragEvent): boolean => !!dataTransfer?.types.includes("Files");

/** Lists a folder. The browser hands out its entries a few at a time. */
async function entriesIn(folder: FileSystemDirectoryEntry): Promise<FileSystemEntry[]> {
  const [reader, entries] = [folder.createReader(), [] as FileSystemEntry[]];
  for (;;) {
    const some = await new Promise<FileSystemEntry[]>((resolve, reject) => reader.readEntries(resolve, reject));
    if (some.length === 0) return entries;
    entries.push(...some);
  }
}

/** Each file is given its path, as a file field would do. The package needs it to tell subfolders' files apart. */
async function filesIn(entry: FileSystemEntry): Promise<File[]> {
  if (entry.isFile) {
    const file = await new Promise<File>((resolve, reject) => (entry as FileSystemFileEntry).file(resolve, reject));
    return [Object.defineProperty(file, "webkitRelativePath", { value: entry.fullPath.slice(1) })];
  }
  // Hidden folders such as .git hold a great many files, and none of a model's.
  const entries = (await entriesIn(entry as FileSystemDirectoryEntry)).filter(({ name }) => !name.startsWith("."));
  return (await Promise.all(entries.map(filesIn))).flat();
}

/** A folder that is empty or unreadable is passed on as a file, so that loading it fails with its name. */
async function filesOf(item: DataTransferItem): Promise<File[]> {
  const [file, entry] = [item.getAsFile(), item.webkitGetAsEntry()];
  const inside = entry?.isDirectory ? await filesIn(entry).catch(() => []) : [];
  return inside.length > 0 || !file ? inside : [file];
}

/**
 * Accepts drops anywhere on the page. After a near miss the browser would open the file, and the model would be lost.
 * `onFiles` also gets the element under the pointer: the innermost that matches `zones`, or else the whole page.
 */
export function acceptDrops(onFiles: (files: File[], zone: Element) => unknown, zones = ":root"): void {
  const page = document.documentElement;
  const zoneOf = ({ target }: DragEvent) => (target as Element).closest(zones) ?? page;
  const unmark = () => document.querySelector("[data-dropping]")?.removeAttribute("data-dropping");
  page.ondragover = (event) => {
    if (!bringsFiles(event)) return;
    event.preventDefault();
    unmark();
    zoneOf(event).setAttribute("data-dropping", "");
  };
  page.ondragleave = unmark;
  page.ondrop = async (event) => {
    unmark();
    if (!bringsFiles(event)) return;
    event.preventDefault();
    const zone = zoneOf(event);
    const files = (await Promise.all([...event.dataTransfer!.items].map(filesOf))).flat();
    if (files.length > 0) onFiles(files, zone);
  };
}
