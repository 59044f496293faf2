/** The build puts the version of package.json here, and a hash of all sources. */
declare const WEFT_VERSION: string;
declare const WEFT_BUILD: string;

export const VERSION = WEFT_VERSION;
export const BUILD = WEFT_BUILD;
