// Runs the kernels of limit-kernels.mjs on several workers at once.

let workers;

const askAll = (request) =>
  Promise.all(
    workers.map(
      (worker) =>
        new Promise((resolve, reject) => {
          worker.onmessage = ({ data }) => resolve(data);
          worker.onerror = ({ message }) => reject(new Error(message));
          worker.postMessage(request);
        }),
    ),
  );

export async function load({ binary, threads, bytes }) {
  workers = Array.from({ length: threads }, () => new Worker(new URL("limits-worker.js", import.meta.url)));
  await askAll({ module: await WebAssembly.compile(Uint8Array.from(binary)), bytes: bytes / threads });
}

/** Bytes or multiply-adds per second, of all workers together. */
export async function run(request) {
  return { rate: (await askAll(request)).reduce((sum, rate) => sum + rate) };
}
