// `createFetch`: one `fetch` for several models, each under the name by which requests ask for it.

import * as check from "../shared/check.js";
import { unlessAborted } from "../shared/job.js";
import { listedModel } from "./facts.js";
import { bodyOf, readRequest, routeOf } from "./fetch.js";
import { errorResponse, failureOf } from "./http.js";

/** A model, as far as it matters here. */
interface Server {
  readonly fetch: typeof fetch;
}

const isServer = (model: Server | undefined): boolean => typeof model?.fetch === "function";

/**
 * Makes a `fetch` that passes each request on to the model that it names. A function in a model's place is called on first
 * use, and again if it has failed.
 *
 * @example
 * const fetch = createFetch({ chat: () => loadModel("hf:HuggingFaceTB/SmolLM2-135M-Instruct"), embed: embedder });
 */
export function createFetch(models: Record<string, Server | (() => Promise<Server>)>): typeof fetch {
  const given = new Map(Object.entries(check.record("the models", models ?? null!)));
  for (const [name, model] of given) {
    if (typeof model !== "function" && !isServer(model))
      check.refuse(`the model ${name}`, "a Model or a function", model);
  }
  const [names, opened] = [[...given.keys()], new Map<string, Promise<Server>>()];

  function open(name: string): Promise<Server> {
    const model = given.get(name)!;
    if (typeof model !== "function") return Promise.resolve(model);
    if (!opened.has(name)) {
      const opening = Promise.resolve()
        .then(model)
        .then((loaded) =>
          isServer(loaded) ? loaded : check.refuse(`what ${name}'s function gives`, "a Model", loaded),
        );
      opened.set(name, opening);
      opening.catch(() => opened.delete(name));
    }
    return opened.get(name)!;
  }

  return async (input, init) => {
    const { request, signal, path } = readRequest(input, init);
    const [isGet, style] = [request.method === "GET", routeOf(path)?.[3] ?? "openai"];
    if (isGet && path.endsWith("/models")) return Response.json({ object: "list", data: names.map(listedModel) });
    try {
      const inPath = isGet ? /\/models\/(.+)/.exec(path)?.[1] : undefined;
      const listed = names.find((name) => [name, encodeURI(name), encodeURIComponent(name)].includes(inPath!));
      if (listed !== undefined) return Response.json(listedModel(listed));
      // As in llama.cpp's router, a request without a body names its model in the query.
      const body = request.method === "POST" ? await bodyOf(request.clone(), path) : null;
      const inBody = body instanceof FormData ? body.get("model") : (body as { model?: string } | null)?.model;
      const named = inPath ?? (inBody as string | null) ?? new URL(request.url).searchParams.get("model");
      const name = named ?? (names.length === 1 ? names[0] : undefined);
      if (name === undefined || !given.has(name)) {
        const message = `model must be one of ${JSON.stringify(names)}, but is ${JSON.stringify(named)}`;
        return errorResponse({ status: 404, code: "model_not_found", message, param: "model" }, style);
      }
      return await (await unlessAborted(open(name), signal)).fetch(request, { signal });
    } catch (error) {
      signal?.throwIfAborted();
      return errorResponse(failureOf(error), style);
    }
  };
}
