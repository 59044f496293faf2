// Every page runs this.

// There is none on a plain http host. After the load, the worker's own downloads do not hold the page up.
addEventListener("load", () => void navigator.serviceWorker?.register("service-worker.js").catch(console.warn));
