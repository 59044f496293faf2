// Whether a source still has the model that was read from it. The cache asks that of a stored model. A load asks it
// when it has read several files, since they may have been replaced between one read and the next.

import { WeftError } from "../shared/errors.js";
import type { ModelSource } from "../shared/types.js";
import type { FolderInspector } from "./checkpoint.js";
import { lists, MissingFile, type ModelFile, Refused, type SourceLocation } from "./file.js";
import { type Purpose, isForImages, layOut, layOutGguf, type ModelFiles, wantsImages } from "./layout.js";
import { locateFiles, type SourceOptions } from "./resolve.js";
import type { Likeness, Version } from "./version.js";

/** The versions of a model's files, by path. A file that belongs to the model, but was never opened, has undefined. */
export type Versions = ReadonlyMap<string, Version | undefined>;

export interface Comparison {
  likeness: Likeness;
  /** The path of a file that has changed. A file of weights is named in preference to a small one. */
  changed?: string;
}

interface ExpectedFile {
  file: ModelFile;
  optional: boolean;
}

/** The files that a load would ask for now, supposing that the small files still say what they said earlier. */
async function expectedFiles(
  location: Exclude<SourceLocation, URL>,
  earlier: ModelFiles,
  known: Versions,
  purpose?: Purpose,
): Promise<ExpectedFile[]> {
  const expected: ExpectedFile[] = [];
  const required = (files: ModelFile[]) => files.map((file) => ({ file, optional: false }));
  if (Array.isArray(location)) return required((await layOutGguf(location, purpose)).files);
  const note = (name: string, optional: boolean) => expected.push({ file: location.file(name), optional });
  const inspector: FolderInspector = {
    text(name, { optional }) {
      if (lists(location, name) === false) return Promise.resolve(undefined);
      note(name, optional);
      return Promise.resolve(earlier.checkpoint?.documents[name]);
    },
    has(name) {
      if (location.names) return Promise.resolve(location.names.includes(name));
      const had = known.has(location.file(name).upstream!.path);
      if (!had) note(name, true);
      return Promise.resolve(had);
    },
  };
  const { files } = await layOut(location, inspector, purpose);
  return [...expected, ...required(files)];
}

/** Compares file by file. Rejects if the source does not answer well enough to tell. */
async function compareFiles(
  location: Exclude<SourceLocation, URL>,
  earlier: ModelFiles,
  known: Versions,
  purpose?: Purpose,
): Promise<Comparison> {
  const expected = await expectedFiles(location, earlier, known, purpose);
  const paths = new Set(expected.map(({ file }) => file.upstream!.path));
  // What an earlier load has stored for pictures is no concern of one without them.
  const dropped = [...known.keys()].find((path) => !paths.has(path) && (wantsImages(purpose) || !isForImages(path)));
  if (dropped !== undefined) return { likeness: "changed", changed: dropped };

  const answers = await Promise.all(
    expected.map(async ({ file, optional }) => {
      const upstream = file.upstream!;
      const { path } = upstream;
      const [had, version] = [known.has(path), known.get(path)];
      try {
        if (!had) await upstream.find();
        const likeness: Likeness = had ? (version ? await upstream.compare(version) : "same") : "changed";
        return { path, had, likeness };
      } catch (error) {
        const lacking = optional && (error instanceof MissingFile || error instanceof Refused);
        return { path, had, error, lacking };
      }
    }),
  );
  const changed = answers.findLast(({ likeness }) => likeness === "changed");
  if (changed) return { likeness: "changed", changed: changed.path };
  const failed = answers.find(({ likeness, lacking }) => !likeness && !lacking);
  if (failed) throw failed.error;
  // If a server answers 404 for missing files, then its 403 or web page does not mean that a file is gone.
  const says404 = answers.some(({ error }) => error instanceof MissingFile);
  const gone = answers.find(({ had, error, lacking }) => had && lacking && (error instanceof MissingFile || !says404));
  if (gone) return { likeness: "changed", changed: gone.path };
  return { likeness: answers.some(({ likeness }) => likeness === "alike") ? "alike" : "same" };
}

/** Compares the source's present files with those that were read earlier. Rejects if it cannot tell. */
export async function compareSource(
  source: ModelSource,
  options: SourceOptions,
  earlier: ModelFiles,
  known: Versions,
): Promise<Comparison> {
  try {
    return await compareFiles(await locateFiles(source, options), earlier, known, options.purpose);
  } catch (error) {
    // The source made a model before and makes none now, so it has changed.
    if (error instanceof WeftError && error.code !== "download-failed" && error.code !== "invalid-argument") {
      return { likeness: "changed" };
    }
    throw error;
  }
}
