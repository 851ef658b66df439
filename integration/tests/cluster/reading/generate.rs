//! Seeded YAML files.

use fastrand::Rng;

const HEAD: &str = "apiVersion: x.io/v1\nkind: T\nmetadata: {name: a}\n";

#[rustfmt::skip]
const SCALARS: &[&str] = &[
    "a", "two words", "é😀", "yes", "No", "ON", "y", "tRUE", "~", "null", "0", "-1", "0644", "0x1F", "1_000", "1.10",
    "1e3", "089", "12:30", "2001-01-01", "1.2.3", "http://x/y#z", "-x", "'yes'", "'it''s'", "''", "\"1\"",
    r#""\t\n\\\"\u00e9\x41\e\0""#, "!!str 1", "!!str", "!!int '7'", "!!float 2", "!!binary aGk=", "!x 1", "<<",
];
const KEYS: &[&str] = &["a", "b", "c", "d e", "'a'", "\"b\"", "on", "n", "010", "1.5", "'<<'", "é", "x/y.z"];
#[rustfmt::skip]
const TOKENS: &[&str] = &[
    " ", " ", "  ", "\n", "\n", "\n ", "\n  ", "\n   ", "\t", "\r", "\r\n", ":", ": ", ": ", "-", "- ", "?", "? ", ",", "[",
    "]", "{", "}", "#", " #", "'", "\"", "\\", "|", ">", "|+", ">-", "|1", "&a", "&a ", "*a", "!", "! ", "!!str ", "<<",
    "%", "@", "~", "---", "...", "a", "b", "1", "\u{a0}", "\u{feff}",
];

fn pick(random: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[random.usize(..choices.len())]
}

fn string_of(random: &mut Rng, parts: &[&'static str], most: usize) -> String {
    (0..random.usize(1..=most)).map(|_| pick(random, parts)).collect()
}

pub fn number_like(random: &mut Rng) -> String {
    let parts =
        ["0", "0", "1", "7", "9", "_", ".", "e", "E", "-", "+", "0x", "0o", "0b", "f", "922337203685477580"];
    let text = string_of(random, &parts, 6);
    if random.u8(..4) == 0 { format!("{HEAD}v:\n  {text}: a\n") } else { format!("{HEAD}v: {text}\n") }
}

pub fn well_formed(random: &mut Rng) -> String {
    let mut text = pick(random, &["", "", "---\n", "# note\n\n", "\u{feff}"]).to_owned();
    for index in 0..random.usize(1..3) {
        if index > 0 {
            text += pick(random, &["---\n", "--- # note\n", "...\n---\n", "---\n\n---\n"]);
        }
        text += &format!("{HEAD}m: &m {{a: 1, b: [2]}}\ns: &s 0644\nv:{}", block(random, 0));
    }
    match random.u8(..6) {
        0 => text.replace('\n', "\r\n"),
        1 => text.trim_end().into(),
        _ => text,
    }
}

pub fn mangled(random: &mut Rng) -> String {
    let mut body: Vec<_> = format!("v:{}", block(random, 1)).chars().collect();
    for _ in 0..random.usize(1..3) {
        let start = random.usize(2..=body.len());
        let end = body.len().min(start + random.usize(..2));
        body.splice(start..end, pick(random, TOKENS).chars());
    }
    format!("{HEAD}m: &m {{a: 1}}\ns: &s 1\n{}", String::from_iter(body))
}

pub fn soup(random: &mut Rng) -> String {
    let frames =
        [("", ""), ("\n  ", "\n"), ("[", "]"), ("{", "}"), ("|\n  ", ""), (">\n  a", "\nw: 1"), ("\"", "\"")];
    let (open, close) = frames[random.usize(..frames.len())];
    format!("{HEAD}s: &a 1\nv: {open}{}{close}", string_of(random, TOKENS, 6))
}

/// What follows a `key:` or a `-`, up to and with the end of its last line.
fn block(random: &mut Rng, depth: usize) -> String {
    let pad = "  ".repeat(depth + 1);
    let count = random.usize(1..4);
    match random.u8(if depth > 2 { 4 } else { 0 }..10) {
        0..=2 => (0..count).fold("\n".into(), |text, _| match random.u8(..6) {
            0 => {
                format!("{text}{pad}<<: {}\n", pick(random, &["*m", "[*m, {a: 3, c: 4}]", "{<<: *m, b: 5}"]))
            }
            _ => format!("{text}{pad}{}:{}", pick(random, KEYS), block(random, depth + 1)),
        }),
        3 => (0..count).fold("\n".into(), |text, _| format!("{text}{pad}-{}", block(random, depth + 1))),
        4 => {
            let header = pick(random, &["|", "|-", "|+", ">", ">-", ">+", "|2", "> # note"]);
            let lines = ["text", "", "  indented", "# no comment", "a: b ", "\ttab", "---"];
            (0..count).fold(format!(" {header}\n{pad}first\n"), |text, _| {
                format!("{text}{pad}{}\n", pick(random, &lines))
            })
        }
        5 => {
            let quote = pick(random, &["", "'", "\""]);
            format!(" {quote}one{}\n{pad}two{quote}\n", pick(random, &["", " ", "\n", "\\"]))
        }
        _ => format!(" {}{}\n", flow(random, depth), pick(random, &["", "", " # note", "  ", "\n"])),
    }
}

fn flow(random: &mut Rng, depth: usize) -> String {
    let count = random.usize(..3);
    match random.u8(if depth > 3 { 2 } else { 0 }..10) {
        0 => format!("[{} ]", (0..count).map(|_| flow(random, depth + 1)).collect::<Vec<_>>().join(" , ")),
        1 => {
            let entries: Vec<_> =
                (0..count).map(|_| format!("{}: {}", pick(random, KEYS), flow(random, depth + 1))).collect();
            format!("{{{} }}", entries.join(" , "))
        }
        2 => pick(random, &["*m", "*s", "&s on"]).into(),
        _ => pick(random, SCALARS).into(),
    }
}
