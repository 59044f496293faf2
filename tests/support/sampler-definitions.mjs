// Each sampler straight from its definition, with no thought for speed. Candidates are `{ token, logit }`.

import { logSoftmax, sum } from "./numbers.mjs";

const likeliestFirst = (candidates) => candidates.toSorted((a, b) => b.logit - a.logit || a.token - b.token);
const adjust = (candidates, change) => candidates.map((c) => ({ token: c.token, logit: change(c) }));
const latest = (tokens, count) => (count === -1 ? tokens : tokens.slice(Math.max(0, tokens.length - count)));

function withProbabilities(candidates) {
  const logprobs = logSoftmax(candidates.map(({ logit }) => logit));
  return candidates.map((candidate, index) => ({ ...candidate, p: Math.exp(logprobs[index]) }));
}

function shortestPrefix(candidates, isEnough, minKeep = 0) {
  let mass = 0;
  const last = candidates.findIndex(({ p }) => isEnough((mass += p)));
  return last < 0 ? candidates : candidates.slice(0, Math.max(last + 1, minKeep));
}

/** The longest ending of `tokens` that also occurs earlier, followed by `token`. */
function longestRepeat(tokens, token) {
  const lengths = tokens.map((follower, at) => {
    let length = 0;
    while (follower === token && length < at && tokens[at - 1 - length] === tokens.at(-1 - length)) length++;
    return length;
  });
  return Math.max(0, ...lengths);
}

/** Each takes the candidates, likeliest first and with probabilities. */
const DEFINITIONS = {
  "logit-bias": (all, { bias }) => adjust(all, ({ token, logit }) => logit + (bias[token] ?? 0)),
  "top-k": (all, { k }) => (k > 0 ? all.slice(0, k) : all),
  "top-p": (all, { p, minKeep }) => (p < 1 ? shortestPrefix(all, (mass) => mass >= p, minKeep) : all),
  "min-p": (all, { p, minKeep = 0 }) => all.filter((candidate, rank) => candidate.p >= p * all[0].p || rank < minKeep),

  temperature(all, { value, range = 0, exponent = 1 }) {
    const [least, most] = [Math.max(0, value - range), value + range];
    const unsureness = -sum(all.map(({ p }) => p * Math.log(p))) / Math.log(all.length);
    if (range > 0) value = least + (most - least) * unsureness ** exponent;
    return value > 0 ? adjust(all, ({ logit }) => logit / value) : all.slice(0, 1);
  },

  typical(all, { p, minKeep }) {
    const entropy = -sum(all.map(({ p }) => p * Math.log(p)));
    const distance = ({ p }) => Math.abs(-Math.log(p) - entropy);
    const nearestFirst = all.toSorted((a, b) => distance(a) - distance(b));
    return p < 1 ? shortestPrefix(nearestFirst, (mass) => mass > p, minKeep) : all;
  },

  "top-n-sigma"(all, { n }) {
    const mean = sum(all.map(({ logit }) => logit)) / all.length;
    const sigma = Math.sqrt(sum(all.map(({ logit }) => (logit - mean) ** 2)) / all.length);
    return n > 0 ? all.filter(({ logit }) => logit >= all[0].logit - n * sigma) : all;
  },

  /** This definition holds only for a `probability` of 0 or 1. */
  xtc(all, { probability, threshold = 0.1, minKeep = 0 }) {
    const leastLikely = all.findLastIndex(({ p }) => p >= threshold);
    return probability === 1 && all.length - leastLikely >= minKeep ? all.slice(Math.max(0, leastLikely)) : all;
  },

  penalties(all, { lastN = 64, repeat = 1, frequency = 0, presence = 0 }, { history }) {
    return adjust(all, ({ token, logit }) => {
      const count = latest(history, lastN).filter((seen) => seen === token).length;
      return count === 0 ? logit : (logit > 0 ? logit / repeat : logit * repeat) - count * frequency - presence;
    });
  },

  dry(all, options, { history, textOf }) {
    const { multiplier, base = 1.75, allowedLength = 2, lastN = 64, breakers = ["\n", ":", '"', "*"] } = options;
    const isBreaker = (token) => breakers.some((breaker) => textOf(token).includes(breaker));
    const recent = latest(history, lastN);
    const endsBreaker = (token, at) => {
      const before = recent.slice(0, at).map(textOf).join("");
      return breakers.some((breaker) => (before + textOf(token)).includes(breaker, before.length - breaker.length + 1));
    };
    const sinceBreaker = recent.length - 1 - recent.findLastIndex(endsBreaker);
    return adjust(all, ({ token, logit }) => {
      const length = Math.min(longestRepeat(recent, token), sinceBreaker);
      return length < allowedLength || isBreaker(token) ? logit : logit - multiplier * base ** (length - allowedLength);
    });
  },
};

/** What a chain of filters leaves of a row: `{ token, logit, p }`, likeliest first. */
export function applyChain(chain, row, sequence) {
  const tidy = (all) => withProbabilities(likeliestFirst(all.filter(({ logit }) => logit > -Infinity)));
  const start = tidy(Array.from(row, (logit, token) => ({ token, logit })));
  return chain.reduce((all, sampler) => tidy(DEFINITIONS[sampler.type](all, sampler, sequence)), start);
}
