// Weft's threads share memory, which takes a cross-origin isolated page. Have your host send these headers too.
const headers = { "Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp" };

export default { server: { headers } };
