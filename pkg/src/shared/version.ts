/** The build puts the version of package.json here. */
declare const WEFT_VERSION: string;

export const VERSION = WEFT_VERSION;
