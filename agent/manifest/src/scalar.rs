//! What a scalar means to kubectl: YAML 1.1 words, Go's number syntax, and a round trip through JSON.

use std::borrow::Cow;
use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

#[derive(Debug, Clone, PartialEq)]
pub enum Scalar<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Cow<'a, str>),
}

impl<'a> Scalar<'a> {
    /// Of a scalar without quotes or a tag.
    pub fn plain(text: &'a str) -> Self {
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
                Self::Bool(true)
            }
            "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
                Self::Bool(false)
            }
            ".nan" | ".NaN" | ".NAN" => Self::Float(f64::NAN),
            ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Self::Float(f64::INFINITY),
            "-.inf" | "-.Inf" | "-.INF" => Self::Float(f64::NEG_INFINITY),
            _ => number(text).unwrap_or(Self::Text(Cow::Borrowed(text))),
        }
    }

    /// Of a scalar tagged `!!name`.
    pub fn tagged(name: &str, text: &'a str) -> Result<Self, &'static str> {
        match (name, Self::plain(text)) {
            ("binary", _) => {
                let bytes = STANDARD.decode(text.replace(['\r', '\n'], ""));
                let bytes = bytes.map_err(|_| "the !!binary value is not base64; encode it again")?;
                let text = String::from_utf8(bytes)
                    .map_err(|_| "the !!binary value is not UTF-8 text; drop the tag to keep it as base64")?;
                Ok(Self::Text(Cow::Owned(text)))
            }
            ("null", value @ Self::Null)
            | ("bool", value @ Self::Bool(_))
            | ("int", value @ Self::Int(_))
            | ("float", value @ Self::Float(_)) => Ok(value),
            ("float", Self::Int(value)) => Ok(Self::Float(value as f64)),
            ("null" | "bool" | "int" | "float", _) => Err("the value does not fit its tag; remove the tag"),
            _ => Ok(Self::Text(Cow::Borrowed(text))),
        }
    }

    pub fn write_json(&self, out: &mut Vec<u8>) -> Result<(), &'static str> {
        let written = match self {
            Self::Null => out.write_all(b"null"),
            Self::Bool(value) => write!(out, "{value}"),
            Self::Int(value) => write!(out, "{value}"),
            Self::Float(value) if !value.is_finite() => {
                return Err("JSON has no infinity and no NaN; quote the value");
            }
            // Go prints a whole float without a point, and reads it back as an integer.
            Self::Float(value) => match value.to_string().parse::<i64>() {
                Ok(whole) => write!(out, "{whole}"),
                Err(_) => serde_json::to_writer(out, value).map_err(Into::into),
            },
            Self::Text(text) => serde_json::to_writer(out, text).map_err(Into::into),
        };
        written.map_err(|_| "the value cannot be written as JSON")
    }

    /// The text that it becomes as the key of a mapping.
    pub fn as_key(&self) -> Result<Cow<'_, str>, &'static str> {
        match self {
            Self::Null => Err("a key is null or missing; write one, in quotes if it is null or ~"),
            Self::Bool(value) => Ok(value.to_string().into()),
            Self::Int(value) => Ok(value.to_string().into()),
            Self::Float(value) => Ok(float_key(*value as f32).into()),
            Self::Text(text) => Ok(Cow::Borrowed(text)),
        }
    }
}

/// Whether `text` is a word or a sentence that means just itself without quotes. Many others do too.
pub fn is_plain_text(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && !text.ends_with(' ')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" .,_/-()".contains(&byte))
        && matches!(Scalar::plain(text), Scalar::Text(_))
}

fn number(text: &str) -> Option<Scalar<'static>> {
    let first = text.bytes().next()?;
    if !matches!(first, b'0'..=b'9' | b'+' | b'-' | b'.') {
        return None;
    }
    let digits = if text.contains('_') { Cow::Owned(text.replace('_', "")) } else { Cow::Borrowed(text) };
    if first == b'.' {
        // Only here does Go's rule hold, that an underscore stands between digits.
        let digit = |character: char| character.is_ascii_digit();
        let mut joints = text.split('_').zip(text.split('_').skip(1));
        return joints
            .all(|(left, right)| left.ends_with(digit) && right.starts_with(digit))
            .then(|| float(&digits))?;
    }
    integer(&digits).or_else(|| float(&digits))
}

fn integer(text: &str) -> Option<Scalar<'static>> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with(['+', '-']) {
        // kubectl's parser lets a sign follow the binary prefix.
        return i64::from_str_radix(text.strip_prefix("0b")?, 2).ok().map(Scalar::Int);
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    let value = if text.starts_with('-') { -i128::from(magnitude) } else { i128::from(magnitude) };
    match i64::try_from(value) {
        Ok(value) => Some(Scalar::Int(value)),
        Err(_) => (unsigned == text).then_some(Scalar::Float(magnitude as f64)),
    }
}

fn float(text: &str) -> Option<Scalar<'static>> {
    text.parse().ok().filter(|value: &f64| value.is_finite()).map(Scalar::Float)
}

/// Go's shortest `%g` form.
fn float_key(value: f32) -> String {
    let scientific = format!("{value:e}");
    match scientific.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) if !(-4..6).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        Some(_) => value.to_string(),
        None if value.is_nan() => ".nan".into(),
        None if value > 0.0 => ".inf".into(),
        None => "-.inf".into(),
    }
}
