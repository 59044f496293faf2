//! The values of `format`, as patterns. Each leaves out the rare forms on which validators disagree.

const DATE: &str = "(?:[0-9]{4}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|\
    (?:0[13578]|1[02])-31)|(?:[0-9]{2}(?:0[48]|[2468][048]|[13579][26])|(?:[02468][048]|[13579][26])00)-02-29)";
const TIME: &str =
    r"(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:\.[0-9]{1,9})?(?:Z|[+-](?:[01][0-9]|2[0-3]):[0-5][0-9])";
const LABEL: &str = "[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,38}[a-zA-Z0-9])?";
const OCTET: &str = "(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])";
const HEX: &str = "[0-9a-fA-F]";
const IN_PATH: &str = "(?:[a-zA-Z0-9._~!$&'()*+,;=:@-]|%[0-9a-fA-F]{2})";

pub const NAMES: &str = "date, time, date-time, duration, email, hostname, ipv4, ipv6, uri and uuid";

pub fn pattern(format: &str) -> Option<String> {
    let pattern = match format {
        "date" => DATE.into(),
        "time" => TIME.into(),
        "date-time" => format!("{DATE}T{TIME}"),
        "duration" => {
            let time = r"T(?:\d+H(?:\d+M(?:\d+S)?)?|\d+M(?:\d+S)?|\d+S)";
            let pattern = format!(r"P(?:(?:\d+Y(?:\d+M(?:\d+D)?)?|\d+M(?:\d+D)?|\d+D)(?:{time})?|{time}|\d+W)");
            pattern.replace('+', "{1,6}")
        }
        "email" => format!(r"[\w+-]+(?:\.[\w+-]+)*@(?:{LABEL}\.){{1,5}}[a-zA-Z]{{2,24}}"),
        "hostname" => format!(r"{LABEL}(?:\.{LABEL}){{0,5}}"),
        "ipv4" => format!(r"{OCTET}(?:\.{OCTET}){{3}}"),
        "ipv6" => {
            let groups = |count: usize| format!("{HEX}{{1,4}}(?::{HEX}{{1,4}}){{0,{}}}", count - 1);
            let shortened = (1..7).map(|left| format!("|{}::(?:{})?", groups(left), groups(7 - left)));
            format!("{HEX}{{1,4}}(?::{HEX}{{1,4}}){{7}}|::(?:{})?{}", groups(7), String::from_iter(shortened))
        }
        "uri" => {
            let start = format!(r"//{LABEL}(?:\.{LABEL})*(?::\d{{1,4}})?|{IN_PATH}+");
            let rest = format!("(?:{IN_PATH}|[/?])*");
            format!(r"[a-zA-Z][a-zA-Z0-9+.-]*:(?:{start})(?:/{IN_PATH}*)*(?:\?{rest})?(?:#{rest})?")
        }
        // Of a known version and variant, as strict validators want.
        "uuid" => format!("{HEX}{{8}}-{HEX}{{4}}-[1-8]{HEX}{{3}}-[89abAB]{HEX}{{3}}-{HEX}{{12}}"),
        _ => return None,
    };
    Some(format!("^(?:{pattern})$"))
}
