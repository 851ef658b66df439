//! Reads the documents of a large YAML file on several threads.

use std::thread;

use crate::builder::Builder;
use crate::envelope::{self, Parsed};
use crate::limits::{MAX_OBJECTS, MAX_WARNINGS};
use crate::split::{self, Piece};
use crate::{json, yaml};

/// Less is not worth a thread.
const SMALLEST_SHARE: usize = 1 << 20;

/// `None` if the file is small, is JSON, or has any fault. One reading from the top then gives the result, so that
/// an error never depends on the number of threads.
pub(super) fn parse(text: &str, threads: usize) -> Option<Parsed> {
    let threads = threads.min(text.len() / SMALLEST_SHARE);
    if threads < 2 {
        return None;
    }
    let (values, rest) = json::leading_values(text).ok()?;
    let pieces = split::pieces(rest).ok()?;
    if !values.is_empty() || pieces.len() < threads {
        return None;
    }
    let mut shares = pieces.chunks(pieces.len().div_ceil(threads));
    let own = shares.next()?;
    let results = thread::scope(|scope| {
        let others: Vec<_> =
            shares.map(|share| thread::Builder::new().spawn_scoped(scope, move || read(share))).collect();
        let mut results = vec![read(own)];
        results.extend(others.into_iter().map(|other| other.ok()?.join().ok()?));
        results
    });
    let (mut all, mut spent) = (Parsed::default(), Builder::default());
    for result in results {
        let (parsed, builder) = result?;
        all.objects.extend(parsed.objects);
        all.warnings.extend(parsed.warnings);
        if !spent.add_costs_of(&builder) {
            return None;
        }
    }
    all.warnings.truncate(MAX_WARNINGS);
    (all.objects.len() <= MAX_OBJECTS).then_some(all)
}

fn read(pieces: &[Piece<'_>]) -> Option<(Parsed, Builder)> {
    let (mut parsed, mut builder) = (Parsed::default(), Builder::default());
    for piece in pieces {
        yaml::read(*piece, &mut builder, &mut |document| envelope::unpack(document, &mut parsed)).ok()?;
    }
    Some((parsed, builder))
}

#[cfg(test)]
mod tests {
    use crate::parsing::parse_text;

    #[test]
    fn threads_change_neither_objects_nor_warnings_nor_errors() {
        let document = |number: usize, data: &str| {
            format!(
                "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a{number}}}\n# {}\ndata: {data}\n",
                "x".repeat(10_000)
            )
        };
        let good: String = (0..220).map(|number| document(number, "{a: 1}")).collect();
        assert!(super::parse(&good, 2).is_some());
        // Each half stays below the limit on aliases, and the whole does not.
        let aliases = document(0, &format!("[&a {}, {}]", "x".repeat(100_000), "*a, ".repeat(30))).repeat(3);
        for text in [good.clone(), format!("{good}---\n["), format!("{aliases}{good}{aliases}")] {
            let read = |threads| {
                let parsed = parse_text(&text, threads)?;
                let objects: Vec<_> = parsed.objects.iter().map(|it| (it.digest, it.position)).collect();
                Ok::<_, crate::ParseError>((objects, parsed.warnings))
            };
            assert_eq!(read(2), read(1));
            assert_eq!(read(2).is_ok(), text == good);
        }
    }
}
