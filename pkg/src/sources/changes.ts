// Whether a source still has the model that was read from it. The cache asks that of a stored model. A load asks it
// when it has read several files, since they may have been replaced between one read and the next.

import type { Inspector } from "./checkpoint.js";
import { lists, type Location, MissingFile, type ModelFile, Refused } from "./file.js";
import { layOut, type ModelFiles } from "./layout.js";
import type { Likeness, Version } from "./version.js";

/** By path. A file that is part of the model, but was never opened, has no version. */
export type Versions = ReadonlyMap<string, Version | undefined>;

export interface Comparison {
  likeness: Likeness;
  /** The path of a file that has changed: one with weights, if any of those has. */
  changed?: string;
}

interface Member {
  file: ModelFile;
  optional: boolean;
}

/** The files that a load would ask for now, if the small ones still said what they did. */
async function membersOf(location: Exclude<Location, URL>, earlier: ModelFiles, known: Versions): Promise<Member[]> {
  const members: Member[] = [];
  const required = (files: ModelFile[]) => files.map((file) => ({ file, optional: false }));
  if (Array.isArray(location)) return required(location);
  const note = (name: string, optional: boolean) => members.push({ file: location.file(name), optional });
  const inspector: Inspector = {
    text(name, { optional }) {
      if (lists(location, name) === false) return Promise.resolve(undefined);
      note(name, optional);
      return Promise.resolve(earlier.checkpoint?.documents[name]);
    },
    has(name) {
      if (location.names) return Promise.resolve(location.names.includes(name));
      const had = known.has(location.file(name).origin!.path);
      if (!had) note(name, true);
      return Promise.resolve(had);
    },
  };
  const { files } = await layOut(location, inspector);
  return [...members, ...required(files)];
}

/** Rejects if the source does not answer well enough to tell. */
export async function compareFiles(
  location: Exclude<Location, URL>,
  earlier: ModelFiles,
  known: Versions,
): Promise<Comparison> {
  const members = await membersOf(location, earlier, known);
  const paths = new Set(members.map(({ file }) => file.origin!.path));
  const dropped = [...known.keys()].find((path) => !paths.has(path));
  if (dropped !== undefined) return { likeness: "changed", changed: dropped };

  const answers = await Promise.all(
    members.map(async ({ file, optional }) => {
      const origin = file.origin!;
      const { path } = origin;
      const [had, version] = [known.has(path), known.get(path)];
      try {
        if (!had) await origin.find();
        const likeness: Likeness = had ? (version ? await origin.compare(version) : "same") : "changed";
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
  // A server that says 404 for what it lacks means something else by a 403 or a web page.
  const says404 = answers.some(({ error }) => error instanceof MissingFile);
  const gone = answers.find(({ had, error, lacking }) => had && lacking && (error instanceof MissingFile || !says404));
  if (gone) return { likeness: "changed", changed: gone.path };
  return { likeness: answers.some(({ likeness }) => likeness === "alike") ? "alike" : "same" };
}
