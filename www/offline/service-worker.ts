// Keeps one whole build of the site, for when its host cannot be reached. Models are cached by the package, not here.

declare const self: ServiceWorkerGlobalScope;
/** The build fills this in. Its version is a hash of its files, so a new build is a new worker. Those
 * `onDemand` are kept only once they have been used. */
declare const BUILD: { version: string; files: string[]; onDemand: string[] };

const { scope } = self.registration;
const CACHE = `${scope} ${BUILD.version}`;
/** How long to wait for a host that does not answer, before the kept copy is used. */
const PATIENCE_MS = 4000;

async function removeOlderBuilds(): Promise<void> {
  const older = (await caches.keys()).filter((name) => name.startsWith(`${scope} `) && name !== CACHE);
  await Promise.all(older.map((name) => caches.delete(name)));
}

/** The host is asked first, so that a visitor who is online never sees an old build. */
async function fetchOrKept(request: Request, file: string): Promise<Response> {
  const fresh = fetch(request);
  const late = new Promise<undefined>((resolve) => setTimeout(resolve, PATIENCE_MS));
  const response = await Promise.race([fresh, late]).catch(() => undefined);
  if (response && response.status < 500) return response;
  return (await caches.match(file, { cacheName: CACHE, ignoreVary: true })) ?? fresh;
}

/** Threads need these headers, which many static hosts cannot send. */
function isolated(response: Response): Response {
  if (!response.ok) return response;
  const headers = new Headers(response.headers);
  headers.set("cross-origin-opener-policy", "same-origin");
  headers.set("cross-origin-embedder-policy", "require-corp");
  return new Response(response.body, { headers });
}

async function keep(files: string[]): Promise<void> {
  await (await caches.open(CACHE)).addAll(files.map((file) => new Request(file, { cache: "no-cache" })));
}

async function install(): Promise<void> {
  const wasUsed = await caches.match(BUILD.onDemand[0], { ignoreVary: true });
  await keep(BUILD.files.filter((file) => wasUsed || !BUILD.onDemand.includes(file)));
  await self.skipWaiting();
}

self.oninstall = (event) => event.waitUntil(install());

self.onactivate = (event) => event.waitUntil(Promise.all([removeOlderBuilds(), self.clients.claim()]));

self.onfetch = (event) => {
  const { url, method, destination } = event.request;
  const path = url.slice(scope.length).replace(/[?#].*/, "") || "index";
  // Some hosts redirect a page to its name without ".html".
  const file = BUILD.files.find((file) => file === path || file === `${path}.html`);
  if (method !== "GET" || !url.startsWith(scope) || !file) return;
  const response = fetchOrKept(event.request, file);
  // Offline this fails, and the copy that was kept stays.
  if (BUILD.onDemand.includes(file)) event.waitUntil(response.then(() => keep([file])).catch(() => {}));
  event.respondWith(destination === "document" || destination === "worker" ? response.then(isolated) : response);
};

export {};
