//! Checks the imports of the three crates: no circle among sibling modules, and a top level that flows one way.
//!
//! It reads the sources as text. A path counts if it starts with `crate`, `super`, `self` or a child module, and is
//! followed through re-exports to the file that defines the item. Test code and method calls do not count.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex_lite::Regex;

/// The top level of the main crate. A module may import only those before it.
const TOP_LEVEL: &str = "machine redact keyring store settings runtime site cluster status nodes objects schemas \
                         suspension helm context holds host addon chart preview control agent service cli";
/// Imports that the order would allow, and the design does not.
const FORBIDDEN: [(&str, &str); 3] = [("cluster", "site"), ("objects", "site"), ("chart", "addon")];

/// The segments of a path, from the root of its crate.
type Name = Vec<String>;
/// What each module imports.
type Graph = BTreeMap<Name, BTreeSet<Name>>;
/// The text of each module.
type Sources = BTreeMap<Name, String>;

fn child(module: &[String], name: &str) -> Name {
    [module, &[name.to_owned()]].concat()
}

fn read_folder(folder: &Path, module: &[String], sources: &mut Sources) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let stem = path.file_stem().unwrap().to_str().unwrap();
        if ["tests", "main"].contains(&stem) {
            continue;
        }
        if path.is_dir() {
            read_folder(&path, &child(module, stem), sources);
        } else if path.extension().is_some_and(|it| it == "rs") {
            let name = if ["mod", "lib"].contains(&stem) { module.to_vec() } else { child(module, stem) };
            sources.insert(name, fs::read_to_string(&path).unwrap());
        }
    }
}

fn sources_of(folder: &str) -> Sources {
    let mut sources = Sources::new();
    read_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder), &[], &mut sources);
    sources
}

/// The tokens of a file up to its tests, without comments.
fn tokens<'a>(text: &'a str, token: &Regex) -> Vec<&'a str> {
    let lines: Vec<_> = text.lines().collect();
    let tests = lines.windows(2).position(|pair| pair[0] == "#[cfg(test)]" && !pair[1].ends_with(';'));
    let code = lines[..tests.unwrap_or(lines.len())].iter().filter(|it| !it.trim_start().starts_with("//"));
    code.flat_map(|line| token.find_iter(line).map(|it| it.as_str())).chain(["", ""]).collect()
}

/// Reads one path or `use` tree at `at`. Adds each path in it to `found`, with the name that it is known by.
fn read_tree(tokens: &[&str], at: &mut usize, mut path: Name, found: &mut Vec<(Name, String)>) {
    loop {
        let token = tokens[*at];
        *at += 1;
        match token {
            "{" => {
                while tokens[*at] != "}" {
                    read_tree(tokens, at, path.clone(), found);
                    if tokens[*at] == "," {
                        *at += 1;
                    }
                }
                *at += 1;
                return;
            }
            "crate" => path.clear(),
            "super" => drop(path.pop()),
            "self" => {}
            name => path.push(name.to_owned()),
        }
        if tokens[*at] != "::" {
            break;
        }
        *at += 1;
    }
    let mut name = path.last().cloned().unwrap_or_default();
    if tokens[*at] == "as" {
        name = tokens[*at + 1].to_owned();
        *at += 2;
    }
    found.push((path, name));
}

fn imports(sources: &Sources) -> Graph {
    let token = Regex::new(r"::|\w+|\S").unwrap();
    let mut paths = Vec::new();
    let mut reexports = BTreeMap::new();
    for (module, text) in sources {
        let tokens = tokens(text, &token);
        let mut at = 1;
        while at + 1 < tokens.len() {
            let (before, first) = (tokens[at - 1], tokens[at]);
            let starts_path = tokens[at + 1] == "::" && before != "::";
            if !starts_path
                || !(["crate", "super", "self"].contains(&first)
                    || sources.contains_key(&child(module, first)))
            {
                at += 1;
                continue;
            }
            let mut found = Vec::new();
            read_tree(&tokens, &mut at, module.clone(), &mut found);
            for (path, name) in found {
                if before == "use" {
                    reexports.insert(child(module, &name), path.clone());
                }
                paths.push((module, path));
            }
        }
    }
    let mut graph = Graph::new();
    for (module, path) in paths {
        graph.entry(module.clone()).or_default().insert(defining_module(&path, sources, &reexports));
    }
    graph
}

fn defining_module(path: &[String], sources: &Sources, reexports: &BTreeMap<Name, Name>) -> Name {
    let length = (0..=path.len()).rfind(|length| sources.contains_key(&path[..*length])).unwrap();
    match path.get(..=length).and_then(|item| reexports.get(item)) {
        Some(origin) if origin != path => defining_module(origin, sources, reexports),
        _ => path[..length].to_vec(),
    }
}

/// Lifts each import to where the two paths part: to two siblings, or to a `mod.rs` and one of its children.
fn among_siblings(graph: &Graph) -> Graph {
    let mut lifted = Graph::new();
    for (from, targets) in graph {
        for to in targets.iter().filter(|to| *to != from) {
            let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
            let lift = |name: &Name| name.iter().take(shared + 1).cloned().collect::<Name>();
            lifted.entry(lift(from)).or_default().insert(lift(to));
        }
    }
    lifted
}

/// Every import that is part of a circle, as `from -> to`.
fn circles(graph: &Graph) -> Vec<String> {
    let graph = among_siblings(graph);
    let mut found = Vec::new();
    for (from, targets) in &graph {
        for to in targets {
            // The search stays in the folder in which the two meet.
            let depth = from.len().max(to.len());
            let folder = &if from.len() == depth { from } else { to }[..depth - 1];
            let mut reached = BTreeSet::from([to]);
            let mut open = vec![to];
            while let Some(next) = open.pop() {
                for target in graph.get(next).into_iter().flatten() {
                    if target.starts_with(folder) && target.len() <= depth && reached.insert(target) {
                        open.push(target);
                    }
                }
            }
            if reached.contains(from) {
                found.push(format!("{} -> {}", from.join("::"), to.join("::")));
            }
        }
    }
    found
}

/// Without what is reached through `lib.rs`, which defines nothing and only renames the other two crates.
fn imports_of_main_crate() -> Graph {
    let mut graph = imports(&sources_of("src"));
    for targets in graph.values_mut() {
        targets.retain(|target| !target.is_empty());
    }
    graph
}

#[test]
fn no_modules_import_each_other() {
    let mut found = circles(&imports_of_main_crate());
    for folder in ["manifest/src", "ownership/src"] {
        found.extend(circles(&imports(&sources_of(folder))).iter().map(|it| format!("{folder}: {it}")));
    }
    assert!(found.is_empty(), "move what both need into a file of its own: {found:#?}");
}

#[test]
fn the_top_level_flows_one_way() {
    let rank = |name: &str| {
        let rank = TOP_LEVEL.split_whitespace().position(|it| it == name);
        rank.unwrap_or_else(|| panic!("add {name} to TOP_LEVEL"))
    };
    let mut found = Vec::new();
    for (module, targets) in imports_of_main_crate() {
        let Some(from) = module.first() else { continue };
        for target in targets {
            let to = &target[0];
            if rank(to) > rank(from) || FORBIDDEN.contains(&(from.as_str(), to.as_str())) {
                found.push(format!("{} -> {}", module.join("::"), target.join("::")));
            }
        }
    }
    assert!(found.is_empty(), "these imports go against the flow: {found:#?}");
}

#[test]
fn a_circle_is_found_through_a_reexport() {
    let circles_with = |second: &str| {
        let files = [
            ("", "mod a;"),
            ("a", "mod x; mod y; pub use x::X; pub use self::y::{Y as Z};"),
            ("a x", "use super::{Z}; pub struct X;"),
            ("a y", second),
        ];
        let sources =
            files.map(|(name, text)| (name.split_whitespace().map(String::from).collect(), text.into()));
        circles(&imports(&Sources::from(sources)))
    };
    assert_eq!(circles_with("pub struct Y(crate::a::X);"), ["a::x -> a::y", "a::y -> a::x"]);
    assert!(
        circles_with("pub struct Y;\n// crate::a::X\n#[cfg(test)]\nmod tests {\nuse crate::a::X; }")
            .is_empty()
    );
}
