//! The values of `format`. A string's are regular expressions, each of which matches what both its RFC and
//! ajv-formats accept, and nothing that either refuses. Those that ajv-formats lacks are pydantic's and OpenAPI's.

const DATE: &str = "(?:[0-9]{4}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|\
    (?:0[13578]|1[02])-31)|(?:[0-9]{2}(?:0[48]|[2468][048]|[13579][26])|(?:[02468][048]|[13579][26])00)-02-29)";
const OCTET: &str = "(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])";
const HEX: &str = "[0-9a-fA-F]";

/// The range of a format such as `int32` or `uint8`. `int` and `uint` have 64 bits.
pub fn integers(format: &str) -> Option<(f64, f64)> {
    let bits = format.strip_prefix("int").or(format.strip_prefix("uint"))?;
    let count =
        2f64.powi(if bits.is_empty() { 64 } else { bits.parse().ok().filter(|bits| (8..=128).contains(bits))? });
    Some(if format.starts_with('u') { (0.0, count - 1.0) } else { (-count / 2.0, count / 2.0 - 1.0) })
}

/// The expressions of a format, or `None` if it is unknown. A text must match each of them from end to end.
pub fn regexes(format: &str) -> Option<Vec<String>> {
    let uuid = |version: &str, variant: &str| {
        format!("{HEX}{{8}}-{HEX}{{4}}-{version}{HEX}{{3}}-{variant}{HEX}{{3}}-{HEX}{{12}}")
    };
    let base64 = |more: &str| "(?:#{4})*(?:#{2}==|#{3}=)?".replace('#', &format!("[a-zA-Z0-9{more}]"));
    let pointer = "(?:/(?:[^~/]|~[01])*)*";
    let (v4_interface, v6_interface) = (
        format!("{}(?:/(?:3[0-2]|[12]?[0-9]))?", ipv4()),
        format!("{}(?:/(?:12[0-8]|1[01][0-9]|[1-9]?[0-9]))?", ipv6()),
    );
    let regex = match format {
        // These say how a value is kept or shown, and allow any.
        "float" | "double" | "binary" | "password" => return Some(Vec::new()),
        "date" => DATE.into(),
        "time" => time(),
        "date-time" => format!("{DATE}[Tt ]{}", time()),
        "duration" => {
            let units = |[a, b, c]: [char; 3]| format!("(?:#{a}(?:#{b}(?:#{c})?)?|#{b}(?:#{c})?|#{c})");
            let (date, time) = (units(['Y', 'M', 'D']), units(['H', 'M', 'S']));
            format!("P(?:{date}(?:T{time})?|T{time}|#W)").replace('#', "[0-9]{1,20}")
        }
        "email" => email(),
        "name-email" => format!("{0}|(?:[a-zA-Z0-9_]+(?: [a-zA-Z0-9_]+)* )?<{0}>", email()),
        "hostname" => {
            // No expression can tell whether Punycode is valid, so no label may start with "xn--".
            let plain = r"(?i-u:[a-wyz0-9]#|x(?:[a-mo-z0-9-]#|n(?:[a-z0-9]#|-[a-z0-9]#)?)?)".replace('#', "[a-z0-9-]*");
            let [names, plain] = [label("{0,61}"), plain].map(|label| format!(r"{label}(?:\.{label})*"));
            return Some(vec![names, plain, "[a-zA-Z0-9.-]{1,253}".into()]);
        }
        "ipv4" => ipv4(),
        "ipv6" => ipv6(),
        "ipvanyaddress" => format!("{}|{}", ipv4(), ipv6()),
        "ipv4interface" => v4_interface,
        "ipv6interface" => v6_interface,
        "ipvanyinterface" => format!("{v4_interface}|{v6_interface}"),
        "uri" | "url" => uri(false),
        "uri-reference" => uri(true),
        "uuid" => uuid(HEX, HEX),
        "uuid1" | "uuid3" | "uuid4" | "uuid5" | "uuid6" | "uuid7" | "uuid8" => uuid(&format[4..], "[89abAB]"),
        "byte" | "base64" => base64("+/"),
        "base64url" => base64("_-"),
        "path" => r"[^\x00]*".into(),
        "json-pointer" => pointer.into(),
        "relative-json-pointer" => format!("(?:0|[1-9][0-9]*)(?:#|{pointer})"),
        _ => return None,
    };
    Some(vec![regex])
}

/// A part of a host's name, whose inner characters repeat as `inner` says.
fn label(inner: &str) -> String {
    format!("[a-zA-Z0-9](?:[a-zA-Z0-9-]{inner}[a-zA-Z0-9])?")
}

fn email() -> String {
    let (atom, label) = ("[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+", label("*"));
    format!(r"{atom}(?:\.{atom})*@{label}(?:\.{label})+")
}

fn time() -> String {
    let (hour, sixty) = ("(?:[01][0-9]|2[0-3])", "[0-5][0-9]");
    // After more nines than this, the seconds would round up as a double.
    let fraction = r"(?:\.(?:9{1,14}|9{0,13}[0-8][0-9]{0,30}))?";
    let mut time = format!("(?:{hour}:{sixty}:{sixty}{fraction}(?:[Zz]|[+-]{hour}:{sixty})");
    // A leap second is at 23:59 in UTC, and every zone has been off by whole quarter hours since the first of them.
    for hour in 0..24 {
        let (west, east) = (23 - hour, (hour + 1) % 24);
        let leap = |minute: u32, zones: String| format!(r"{minute}:60(?:\.[0-9]{{1,14}})?(?:{zones})");
        let quarters = [15, 30, 45].map(|past| leap(past - 1, format!(r"\+{hour:02}:{past}|-{west:02}:{}", 60 - past)));
        let whole = leap(59, format!(r"(?:\+{east:02}|-{west:02}):00{}", if west == 0 { "|[Zz]" } else { "" }));
        time += &format!("|{hour:02}:(?:{}|{whole})", quarters.join("|"));
    }
    time + ")"
}

fn ipv4() -> String {
    format!(r"{OCTET}(?:\.{OCTET}){{3}}")
}

/// Eight groups. `::` may stand for one or more of them, and an IPv4 address for the last two.
fn ipv6() -> String {
    let group = format!("{HEX}{{1,4}}");
    let mut options = vec![format!("(?:{group}:){{6}}(?:{group}:{group}|{})", ipv4())];
    for before in 0..8 {
        let head = if before == 0 { ":".into() } else { format!("(?:{group}:){{{before}}}") };
        options.push(match 7 - before {
            0 => format!("{head}:"),
            1 => format!("{head}:(?:{group})?"),
            left => format!("{head}:(?:(?:{group}:){{0,{}}}(?:{group}(?::{group})?|{}))?", left - 2, ipv4()),
        });
    }
    format!("(?:{})", options.join("|"))
}

/// RFC 3986, but for an empty path without an authority, which ajv-formats refuses.
fn uri(may_be_relative: bool) -> String {
    let plain = "a-zA-Z0-9._~!$&'()*+,;=-";
    let character = |more: &str| format!("(?:[{more}{plain}]|%{HEX}{{2}})");
    let (user, name, in_segment) = (character(":"), character(""), character(":@"));
    let (in_path, in_query) = (character(":@/"), character(":@/?"));
    let host = format!(r"(?:\[(?:{}|[vV]{HEX}+\.[:{plain}]+)\]|{name}*)", ipv6());
    let authority = format!("//(?:{user}*@)?{host}(?::[0-9]*)?(?:/{in_path}*)?");
    let mut start = format!("[a-zA-Z][a-zA-Z0-9+.-]*:(?:{authority}|/?{in_segment}{in_path}*|/)");
    if may_be_relative {
        // A colon in the first segment would make that a scheme.
        start += &format!("|{authority}|/(?:{in_segment}{in_path}*)?|(?:{}+(?:/{in_path}*)?)?", character("@"));
    }
    format!(r"(?:{start})(?:\?{in_query}*)?(?:#{in_query}*)?")
}
