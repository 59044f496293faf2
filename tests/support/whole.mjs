// The slowest sweeps, most of them on software GPUs, take only some of their cases unless $WHOLE is set.

export const IS_WHOLE = Boolean(process.env.WHOLE);

/** From one case that is taken to the next. */
export const STRIDE = IS_WHOLE ? 1 : 3;

export const someOf = (cases) => cases.filter((_, nth) => nth % STRIDE === 0);
