// The names of a split GGUF file's parts. Whether the parts belong together is for the engine to judge.

const PART = /-\d{5}(-of-(\d{5})\.gguf)$/i;

export function isPartName(name: string): boolean {
  return PART.test(name);
}

/** From the name or path of any part, those of all parts. Any other name stands alone. */
export function partNames(name: string): string[] {
  const count = Number(PART.exec(name)?.[2]);
  if (!count) return [name];
  return Array.from({ length: count }, (_, index) => name.replace(PART, `-${String(index + 1).padStart(5, "0")}$1`));
}

export function partUrls(url: URL): URL[] {
  return partNames(url.pathname).map((pathname) => Object.assign(new URL(url), { pathname }));
}

/** Whether a Blob can only be meant as a part: it was not swept up with a folder, and has a part's name or none. */
export function isChosenPart({ name, webkitRelativePath }: Partial<File>): boolean {
  return !webkitRelativePath && (!name || isPartName(name));
}
