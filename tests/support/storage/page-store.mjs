// The model cache's files as a browser holds them, by "folder/name". Pages import this.

const NAME = "weft-models";
const hasFileSystem = "createWritable" in FileSystemFileHandle.prototype;
const root = async () => (await navigator.storage.getDirectory()).getDirectoryHandle(NAME, { create: true });

export async function readStore() {
  const files = {};
  if (hasFileSystem) {
    for await (const folder of (await root()).values()) {
      for await (const file of folder.values())
        files[`${folder.name}/${file.name}`] = await (await file.getFile()).bytes();
    }
    return files;
  }
  const cache = await caches.open(NAME);
  for (const request of await cache.keys()) {
    const { pathname, search } = new URL(request.url);
    if (search) files[`${pathname.slice(1)}/${search.slice(1)}`] = await (await cache.match(request)).bytes();
  }
  return files;
}

export async function writeStore(path, bytes) {
  const [folder, name] = path.split("/");
  if (hasFileSystem) {
    const parent = await (await root()).getDirectoryHandle(folder, { create: true });
    return new Blob([bytes])
      .stream()
      .pipeTo(await (await parent.getFileHandle(name, { create: true })).createWritable());
  }
  const cache = await caches.open(NAME);
  await cache.put(`https://weft.invalid/${folder}?`, new Response());
  await cache.put(
    `https://weft.invalid/${folder}?${name}`,
    new Response(bytes, { headers: { "content-length": bytes.length } }),
  );
}

export async function clearStore() {
  if (!hasFileSystem) return caches.delete(NAME);
  for (const folder of await Array.fromAsync((await root()).keys())) {
    await (await root()).removeEntry(folder, { recursive: true });
  }
}
