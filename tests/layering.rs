//! The rules that keep the source tree in layers.

use std::fs;
use std::path::{Path, PathBuf};

/// Words that only `runtime` may use.
const MACHINE_WORDS: [&str; 3] = ["unsafe", "glommio", "io_uring"];

#[test]
fn a_module_uses_only_those_declared_above_it() {
    let layers = layers();
    let mut violations = Vec::new();
    for (index, layer) in layers.iter().enumerate() {
        for (path, code) in sources(layer) {
            let is_below = |module: &&str| layers[index + 1..].iter().any(|below| below == module);
            let depth = depth(&path);
            let used = used_modules(&code, depth).into_iter().filter(is_below);
            violations.extend(used.map(|module| format!("{} uses {module}", path.display())));
        }
    }
    assert!(violations.is_empty(), "{violations:#?}");
}

#[test]
fn only_the_runtime_touches_the_machine() {
    for layer in layers().iter().filter(|layer| *layer != "runtime") {
        for (path, code) in sources(layer) {
            let found = tokens(&code).into_iter().find(|token| MACHINE_WORDS.contains(token));
            assert_eq!(found, None, "in {}", path.display());
        }
    }
}

#[test]
fn every_directory_is_a_layer() {
    let layers = layers();
    for path in entries(&src()).into_iter().filter(|path| path.is_dir()) {
        assert!(layers.iter().any(|layer| path.ends_with(layer)), "{} is not in lib.rs", path.display());
    }
}

#[test]
fn every_way_to_name_a_module_is_seen() {
    let code = r#"
        use crate::a::X;
        use crate::{b::{Y, inner}, c};
        use super::super::d;
        use super::sibling;
        // crate::comment
        fn f() { g('"', "crate::text \" http://x"); $crate::e::m!(); }
    "#;
    assert_eq!(used_modules(code, 2), ["a", "b", "c", "d", "e"]);
}

fn src() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// The crate's modules, in the order that lib.rs declares them.
fn layers() -> Vec<String> {
    let code = fs::read_to_string(src().join("lib.rs")).unwrap();
    let tokens = tokens(&code);
    let declared = tokens.windows(2).filter(|pair| pair[0] == "mod").map(|pair| pair[1].to_owned());
    declared.filter(|layer| src().join(layer).is_dir()).collect()
}

fn entries(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn sources(layer: &str) -> Vec<(PathBuf, String)> {
    let (mut unvisited, mut found) = (vec![src().join(layer)], Vec::new());
    while let Some(path) = unvisited.pop() {
        if path.is_dir() {
            unvisited.extend(entries(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            found.push((path.clone(), fs::read_to_string(path).unwrap()));
        }
    }
    found
}

/// How many `super`s lead from a file to the crate's root.
fn depth(path: &Path) -> usize {
    path.strip_prefix(src()).unwrap().components().count() - usize::from(path.ends_with("mod.rs"))
}

/// The first segment of each path that starts at the crate's root.
fn used_modules(code: &str, depth: usize) -> Vec<&str> {
    let tokens = tokens(code);
    let roots = [vec!["crate", ":", ":"], ["super", ":", ":"].repeat(depth)];
    let suffixes = (0..tokens.len()).map(|start| &tokens[start..]);
    let paths = suffixes.filter_map(|suffix| roots.iter().find_map(|root| suffix.strip_prefix(&root[..])));
    paths.flat_map(first_segments).collect()
}

/// `a` for `a::X`, and `a` and `b` for `{a::{X, Y}, b}`.
fn first_segments<'a>(path: &[&'a str]) -> Vec<&'a str> {
    let (mut segments, mut nesting) = (Vec::new(), 0);
    for pair in path.windows(2) {
        nesting += i32::from(pair[0] == "{") - i32::from(pair[0] == "}");
        match (nesting, pair[0]) {
            (0, "}") => break,
            (0, name) => return vec![name],
            (1, "{" | ",") => segments.push(pair[1]),
            _ => {}
        }
    }
    segments
}

/// Words and single marks, without comments and strings.
fn tokens(mut code: &str) -> Vec<&str> {
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    let mut tokens = Vec::new();
    while let Some(first) = code.chars().next() {
        let through = |end: &str| code.find(end).map_or(code.len(), |at| at + end.len());
        let (len, is_token) = match first {
            '/' if code.starts_with("//") => (through("\n"), false),
            'r' if code.starts_with("r#\"") => (through("\"#"), false),
            '\'' if code.starts_with("'\"'") => (3, false),
            '"' => (string_len(code), false),
            _ if is_word(first) => (code.find(|character| !is_word(character)).unwrap_or(code.len()), true),
            _ => (first.len_utf8(), !first.is_whitespace()),
        };
        tokens.extend(is_token.then_some(&code[..len]));
        code = &code[len..];
    }
    tokens
}

fn string_len(code: &str) -> usize {
    let mut characters = code.char_indices().skip(1);
    while let Some((index, character)) = characters.next() {
        match character {
            '"' => return index + 1,
            '\\' => drop(characters.next()),
            _ => {}
        }
    }
    code.len()
}
