// Serves a model over HTTP, with the routes of OpenAI's API and of llama.cpp's server. It asks for no key, so it listens
// on this machine alone unless it is given another host.
//   node examples/server.mjs [model] [port] [host]

import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { loadModel } from "weft-llm";

const [source = "hf:HuggingFaceTB/SmolLM2-135M-Instruct", port = 8080, host = "127.0.0.1"] = process.argv.slice(2);
const model = await loadModel(source);

async function answer(request, response) {
  // Any web page can send a request to loopback, and the browser then names that page.
  if (request.headers.origin) return response.writeHead(403).end();
  // A client that hangs up stops its generation.
  const gone = new AbortController();
  response.on("close", () => gone.abort());
  const body = request.method === "POST" ? await buffer(request) : undefined;
  const reply = await model.fetch(request.url, { method: request.method, body, signal: gone.signal });
  await pipeline(reply.body, response.writeHead(reply.status, Object.fromEntries(reply.headers)));
}

const server = createServer((request, response) => answer(request, response).catch(() => response.destroy()));
server.listen(Number(port), host, () => console.log(`Listening on http://${host}:${server.address().port}`));
