//! Picks the pieces of a large file that may break a limit. Reading those first makes the refusal quick.

use super::MAX_DEPTH;
use super::split::Piece;

/// So much is read in a moment. The start of a file needs no suspects, and no more than this is read twice.
const QUICK_BYTES: usize = 4 << 20;

pub fn suspects<'a>(pieces: &[Piece<'a>]) -> Vec<Piece<'a>> {
    let (mut room, mut suspects) = (QUICK_BYTES, Vec::new());
    let mut offset = 0;
    for piece in pieces {
        offset += piece.text.len();
        if offset > QUICK_BYTES && piece.text.len() <= room && is_suspect(piece.text) {
            room -= piece.text.len();
            suspects.push(*piece);
        }
    }
    suspects
}

/// Goes by looks alone: quotes and comments are not told from the rest.
fn is_suspect(text: &str) -> bool {
    let mut depth = 0_usize;
    let nests_brackets = |byte| {
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > MAX_DEPTH / 2
    };
    // One column can open both a mapping and a list.
    let nests_blocks =
        |line: &str| line.len() - line.trim_start_matches([' ', '-', '?']).len() >= MAX_DEPTH / 2 - 1;
    (text.contains('&') && text.contains('*'))
        || text.bytes().any(nests_brackets)
        || text.lines().any(nests_blocks)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_limit_that_is_broken_late_in_a_large_file_is_met_first() {
        let aliases =
            (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect::<String>();
        let indented = (0..=MAX_DEPTH).map(|depth| format!("{}a:\n", " ".repeat(depth))).collect();
        for bomb in
            [format!("a0: &a0 x\n{aliases}"), "[".repeat(200) + &"]".repeat(200), "- ".repeat(200), indented]
        {
            // In order, the reader would stop at the first document.
            let file = format!("a: b: c\n# {}\n---\n{bomb}", "x".repeat(QUICK_BYTES));
            let error = crate::manifest::parse(file.as_bytes(), &BTreeMap::new()).unwrap_err();
            assert!(error.message.contains("limit of"), "{error}");
        }
    }
}
