// Does the work in a Node process of its own.

import * as work from "./work.mjs";

process.on("message", async ([method, argument]) => process.send({ result: await work[method](argument) }));
