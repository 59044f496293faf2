// Strings in and around each format, rare forms among them. ajv-formats decides which are valid.

import { times } from "../numbers.mjs";

const two = (number) => String(number).padStart(2, "0");

/** For each format, a function that draws one. */
export function formats({ int, pick }) {
  const some = (letters, min, max) => times(min + int(max - min + 1), () => pick([...letters])).join("");
  const maybe = (text) => pick(["", text]);
  const hex = (min, max = min) => some("0123456789abcdefABCDEF", min, max);
  const label = () => pick([some("abcXYZ019", 1, 8), `a${some("b-", 0, 3)}9`, "x".repeat(pick([45, 63, 64]))]);
  const ipv4 = () => times(4, () => pick([0, 9, 10, 199, 249, 255, int(260)])).join(".");
  const date = () =>
    `${pick(["0000", "1900", "2000", "2023", "2024", "9999"])}-${two(pick([2, 1 + int(12)]))}-${two(pick([29, 31, 1 + int(28)]))}`;

  function time() {
    const offset = pick([0, 60, 330, 345, 765, -210, -480]);
    const [hours, minutes] = [two(Math.floor(Math.abs(offset) / 60)), two(Math.abs(offset) % 60)];
    const zone = `${offset < 0 ? "-" : "+"}${hours}:${minutes}`;
    const minute = pick([int(1440), (1439 + offset) % 1440]);
    const fraction = maybe(`.${pick([some("0123456789", 1, 12), "9".repeat(pick([14, 17])), "123456789012345678"])}`);
    const seconds = pick([`59${fraction}`, two(int(60)) + fraction, `60${maybe(".5")}`]);
    const text = `${two(Math.floor(minute / 60))}:${two(minute % 60)}:${seconds}${offset ? zone : pick([zone, "Z", "z", ""])}`;
    // So many nines are a whole second to a double.
    return text.replace("9".repeat(17), minute === (1439 + offset) % 1440 || !seconds.startsWith("59") ? "9" : "$&");
  }

  function ipv6() {
    const groups = [...times(6, () => hex(1, 4)), ...pick([[ipv4()], [hex(1, 4), hex(1, 4)]])];
    const start = int(groups.length + 1);
    return pick([groups.join(":"), `${groups.slice(0, start).join(":")}::${groups.slice(start + int(8)).join(":")}`]);
  }

  function uri() {
    const segment = () => some("az09-._~!$&'()*+,;=:@", 0, 5) + maybe(pick(["%20", "%C3%a9", "%2", " ", "é"]));
    const host = pick(["", label(), "a_b.example", ipv4(), `[${ipv6()}]`, "[v1.x:y]"]);
    const authority = `//${maybe("me:p%40ss@")}${host}${maybe(`:${pick(["", 80, 65535])}`)}`;
    const path = times(int(3), () => `/${segment()}`).join("");
    const rest = pick([authority + path, authority + path, `/tmp${path}`, `a@b.c${path}`]);
    return `${pick(["https", "file", "urn", "git+ssh", "X"])}:${rest}${maybe(`?q=${segment()}/?`)}${maybe("#top")}`;
  }

  // RFC 3339 lets no unit in the middle be left out, although ajv-formats does.
  const units = (letters) =>
    [...letters.slice(int(letters.length), 1 + int(letters.length))]
      .map((letter) => pick([0, 36, 31536000]) + letter)
      .join("");
  return {
    date,
    time,
    "date-time": () => date() + pick(["T", "T", "t", " "]) + time(),
    duration: () => `P${pick([units("W"), units("YMD") + maybe(`T${units("HMS")}`)])}`,
    email: () => `${some("ab0.!#$%&'*+/=?^_`{|}~-", 1, 8)}@${times(1 + int(8), label).join(".")}`,
    hostname: () => times(1 + int(9), label).join("."),
    ipv4,
    ipv6,
    uri,
    uuid: () => [8, 4, 4, 4, pick([12, 12, 11])].map((digits) => hex(digits)).join("-"),
  };
}
