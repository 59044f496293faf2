// Whisper's languages, by their codes and by the names that OpenAI's replies have for them.

const LIST = `
  af:afrikaans, am:amharic, ar:arabic, as:assamese, az:azerbaijani, ba:bashkir, be:belarusian, bg:bulgarian,
  bn:bengali, bo:tibetan, br:breton, bs:bosnian, ca:catalan, cs:czech, cy:welsh, da:danish, de:german, el:greek,
  en:english, es:spanish, et:estonian, eu:basque, fa:persian, fi:finnish, fo:faroese, fr:french, gl:galician,
  gu:gujarati, ha:hausa, haw:hawaiian, he:hebrew, hi:hindi, hr:croatian, ht:haitian creole, hu:hungarian,
  hy:armenian, id:indonesian, is:icelandic, it:italian, ja:japanese, jw:javanese, ka:georgian, kk:kazakh,
  km:khmer, kn:kannada, ko:korean, la:latin, lb:luxembourgish, ln:lingala, lo:lao, lt:lithuanian, lv:latvian,
  mg:malagasy, mi:maori, mk:macedonian, ml:malayalam, mn:mongolian, mr:marathi, ms:malay, mt:maltese, my:myanmar,
  ne:nepali, nl:dutch, nn:nynorsk, no:norwegian, oc:occitan, pa:punjabi, pl:polish, ps:pashto, pt:portuguese,
  ro:romanian, ru:russian, sa:sanskrit, sd:sindhi, si:sinhala, sk:slovak, sl:slovenian, sn:shona, so:somali,
  sq:albanian, sr:serbian, su:sundanese, sv:swedish, sw:swahili, ta:tamil, te:telugu, tg:tajik, th:thai,
  tk:turkmen, tl:tagalog, tr:turkish, tt:tatar, uk:ukrainian, ur:urdu, uz:uzbek, vi:vietnamese, yi:yiddish,
  yo:yoruba, yue:cantonese, zh:chinese`;

export const LANGUAGE_NAMES: ReadonlyMap<string, string> = new Map(
  LIST.split(",").map((pair) => pair.trim().split(":") as [string, string]),
);

/** The codes that browsers use, where Whisper has others. */
const ALIASES = new Map(Object.entries({ jv: "jw", nb: "no", fil: "tl", iw: "he" }));

/** Takes a code, a tag such as "pt-BR", a name, or a token's spelling. What is unknown comes back as a code of no language. */
export function languageCode(given: string): string {
  const word = given
    .toLowerCase()
    .replace(/^<\||\|>$/g, "")
    .split(/[-_]/)[0]
    .trim();
  return ALIASES.get(word) ?? [...LANGUAGE_NAMES].find(([, name]) => name === word)?.[0] ?? word;
}

/** These put no spaces between words, so each character, or each token of several, counts as one. */
export const UNSPACED: ReadonlySet<string> = new Set(["zh", "yue", "ja", "th", "lo", "my"]);
