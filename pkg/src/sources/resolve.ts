import * as check from "../check.js";
import type { ModelSource } from "../types.js";
import { chosenFolder } from "./chosen.js";
import { blobFile, type Locate, type Location } from "./file.js";
import { httpFile, httpFolder, type HttpOptions, parseUrl } from "./http.js";
import { locateOnHub } from "./hub.js";
import { parseHubName } from "./hub-name.js";
import { type ModelFiles, namesCheckpoint, readLayout } from "./layout.js";
import { isChosenPart, partUrls } from "./split.js";

interface SourceOptions extends HttpOptions {
  hubUrl?: string;
  locate: Locate;
}

async function locate(source: ModelSource, options: SourceOptions): Promise<Location> {
  if (source instanceof Blob) return [blobFile(source)];
  if (source instanceof URL || (typeof source === "string" && source !== "")) {
    const name = parseHubName(source, options.hubUrl);
    if (name) return locateOnHub(name, options);
    return /^\s*https?:/i.test(String(source)) ? parseUrl(source) : options.locate(source);
  }
  const blobs = check.isList(source) ? Array.from<unknown>(source) : [];
  if (blobs.length === 0 || !blobs.every((blob) => blob instanceof Blob)) {
    check.refuse("the source", "a name, a URL, a File or a list of Files (bytes go in a Blob)", source);
  }
  if (blobs.length === 1) return [blobFile(blobs[0])];
  return blobs.every(isChosenPart)
    ? blobs.map((blob, index) => blobFile(blob, `the Blob at index ${index}`))
    : chosenFolder(blobs);
}

export async function resolveSource(source: ModelSource, options: SourceOptions): Promise<ModelFiles> {
  let location = await locate(source, options);
  if (location instanceof URL) {
    location = namesCheckpoint(location.pathname)
      ? httpFolder(location, options)
      : partUrls(location).map((url) => httpFile(url, options));
  }
  return Array.isArray(location) ? { files: location } : readLayout(location);
}
