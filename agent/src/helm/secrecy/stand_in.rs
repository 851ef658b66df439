//! A value to render in place of a secret one. Pure.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// Of the same type and shape, so that a chart which checks the secret is likely to take this too.
/// It gives the secret away, so nothing that is made from it may be shown.
pub fn for_value(secret: &Value) -> Value {
    match secret {
        Value::String(text) => for_text(text).into(),
        Value::Number(number) => {
            let digits = number
                .to_string()
                .chars()
                .map(|c| if c.is_ascii_digit() { other(c) } else { c })
                .collect::<String>();
            serde_json::from_str(&digits).unwrap_or_else(|_| 1.into())
        }
        other => other.clone(),
    }
}

/// Every letter and digit is another.
pub fn for_text(secret: &str) -> String {
    let decoded = BASE64_STANDARD.decode(secret).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let is_text = |text: &String| {
        text.len() >= 6 && text.chars().all(|c| c.is_ascii_graphic() || c.is_ascii_whitespace())
    };
    // A template may decode it, and fail on bytes that are no text.
    if let Some(text) = decoded.filter(is_text) {
        return BASE64_STANDARD.encode(for_text(&text));
    }
    let changed: String = secret.chars().map(other).collect();
    if changed == secret { "x".repeat(secret.len()) } else { changed }
}

fn other(c: char) -> char {
    match c {
        // Never 0, which cannot lead a number.
        '9' => '1',
        'z' => 'a',
        'Z' => 'A',
        _ if c.is_ascii_alphanumeric() => char::from(c as u8 + 1),
        _ if c.is_ascii() => c,
        _ => 'x',
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_stand_in_has_the_shape_and_not_the_content() {
        for (secret, expected) in [
            (json!("Zz9-é&a"), json!("Aa1-x&b")),
            (json!("!?"), json!("xx")),
            (json!(""), json!("")),
            (json!(-909), json!(-111)),
            (json!(0.5), json!(1.6)),
            (json!(BASE64_STANDARD.encode("hunter2")), json!(BASE64_STANDARD.encode("ivoufs3"))),
        ] {
            assert_eq!(for_value(&secret), expected);
        }
    }
}
