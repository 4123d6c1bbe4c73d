//! The rules that keep the source tree in layers.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// The directories whose modules are layers: each may use only those that are declared above it.
const LAYERED: [&str; 4] = ["", "config", "shard", "shard/cluster"];
/// The routing table names the fields of `Shard`, and is the only file that may.
const ROUTER: (&str, &str) = ("shard/messages.rs", "Shard");
/// Not layers: a glob, and the harness that each parser's fuzz target is written with.
const ANY_LAYER: [&str; 2] = ["*", "fuzz"];
/// The modules of `shard` that wire the services together, or test them.
const NOT_SERVICES: [&str; 3] = ["messages", "node_id", "tests"];
const GUIDE: &str = include_str!("../CONTRIBUTING.md");
/// Words that only `runtime` may use.
const MACHINE_WORDS: [&str; 3] = ["unsafe", "glommio", "io_uring"];

#[test]
fn a_module_uses_only_those_declared_above_it() {
    let mut violations = Vec::new();
    for directory in LAYERED {
        let layers = layers(directory);
        for (index, layer) in layers.iter().enumerate() {
            for Use { file, name, layer: used } in uses(directory, layer) {
                // What is neither a layer nor a layer's is the directory's own, and comes after them all.
                if !layers[..=index].contains(&used) && (&file[..], &name[..]) != ROUTER {
                    violations.push(format!("{file} uses {name}"));
                }
            }
        }
    }
    assert!(violations.is_empty(), "{violations:#?}");
}

#[test]
fn a_service_uses_what_its_row_in_the_guide_names() {
    let services = layers("shard").into_iter().filter(|layer| !NOT_SERVICES.contains(&&layer[..]));
    for service in services {
        let row = GUIDE.lines().find(|line| line.starts_with(&format!("| `{service}` |")));
        let cells: Vec<_> = row.unwrap_or_else(|| panic!("{service} has no row")).split('|').collect();
        let (calls, tells) = (quoted(cells[3]), quoted(cells[4]));
        // A test builds every service that is below its own.
        let used: BTreeSet<_> = (uses("shard", &service).into_iter())
            .filter(|found| !found.file.contains("test") && found.layer != service && found.layer != "core")
            .map(|found| found.layer)
            .collect();
        let unlisted: Vec<_> = used
            .iter()
            .filter(|layer| !calls.contains(&&layer[..]) && !tells.contains(&&layer[..]))
            .collect();
        let unused: Vec<_> = calls.iter().filter(|&&layer| !used.contains(layer)).collect();
        assert!(
            unlisted.is_empty() && unused.is_empty(),
            "{service}: unlisted {unlisted:?}, unused {unused:?}"
        );
    }
}

#[test]
fn the_guide_names_only_files_that_exist() {
    let is_path = |word: &&str| word.ends_with(".rs") || word.ends_with('/');
    let paths: Vec<_> = GUIDE.lines().flat_map(quoted).filter(is_path).collect();
    assert!(paths.contains(&"shard/mod.rs"));
    let missing: Vec<_> = paths
        .iter()
        .filter(|path| !src().join(path).exists() && !src().join("..").join(path).exists())
        .collect();
    assert!(missing.is_empty(), "{missing:#?}");
}

/// A method call needs no import. So a method that one service added to another's type could be called from
/// any layer between them, and the test above would not see it.
#[test]
fn a_service_adds_no_method_to_the_types_of_another() {
    let mut violations = Vec::new();
    for directory in ["shard", "shard/cluster"] {
        for layer in layers(directory) {
            let sources = sources(directory, &layer);
            let tokens: Vec<_> = sources.iter().flat_map(|(_, code)| tokens(code)).collect();
            let is_own =
                |name| tokens.windows(2).any(|pair| matches!(pair[0], "struct" | "enum") && pair[1] == name);
            for (file, code) in &sources {
                let foreign = inherent_impls(code).into_iter().filter(|&name| !is_own(name));
                violations.extend(foreign.map(|name| format!("{file} has an impl of {name}")));
            }
        }
    }
    assert!(violations.is_empty(), "{violations:#?}");
}

#[test]
fn only_the_runtime_touches_the_machine() {
    for layer in layers("").iter().filter(|layer| *layer != "runtime") {
        for (file, code) in sources("", layer) {
            let found = tokens(&code).into_iter().find(|token| MACHINE_WORDS.contains(token));
            assert_eq!(found, None, "in {file}");
        }
    }
}

#[test]
fn every_directory_is_a_layer() {
    for directory in LAYERED {
        let layers = layers(directory);
        for path in entries(&src().join(directory)).into_iter().filter(|path| path.is_dir()) {
            assert!(layers.iter().any(|layer| path.ends_with(layer)), "{} is not declared", path.display());
        }
    }
}

#[test]
fn every_way_to_name_a_module_is_seen() {
    let code = r#"
        use crate::a::X;
        use crate::{b::{Y, inner}, c};
        use super::super::d;
        use super::sibling;
        use self::child::Z as Other;
        // crate::comment
        pub(in crate::scope) fn f() { g('"', "crate::text \" http://x"); $crate::e::m!(); }
    "#;
    let found: Vec<_> = paths(code, &["top", "file"]).iter().map(|path| path.join("::")).collect();
    assert_eq!(found, ["a::X", "b::Y", "b::inner", "c", "d", "top::sibling", "top::file::child::Z", "e::m"]);
}

#[test]
fn every_inherent_impl_is_seen() {
    let code = "impl A {}\nimpl<T: B<C>> D<T> {}\nimpl E for F {}\nfn g(h: impl I) {}\nimpl<T> J<T> for K {}";
    assert_eq!(inherent_impls(code), ["A", "D"]);
}

/// A file's mention of a `name` in a layered directory, and the layer that the name belongs to.
struct Use {
    file: String,
    name: String,
    layer: String,
}

fn uses(directory: &str, layer: &str) -> Vec<Use> {
    let exports = exports(directory);
    let prefix: Vec<_> = directory.split_terminator('/').collect();
    let mut found = Vec::new();
    for (file, code) in sources(directory, layer) {
        // A unit test inside a file has another `super`, and a test of settings reads them all.
        if directory == "config" && file.contains("tests") {
            continue;
        }
        let code = if directory.is_empty() { &code } else { without_tests(&code) };
        for path in paths(code, &module_of(&file)) {
            let Some(&[name, ..]) = path.strip_prefix(&prefix[..]) else { continue };
            let layer = exports.iter().find(|(item, _)| item == name).map_or(name, |(_, module)| module);
            if !ANY_LAYER.contains(&name) {
                found.push(Use { file: file.clone(), name: name.to_owned(), layer: layer.to_owned() });
            }
        }
    }
    found
}

/// What a line of Markdown has in backticks.
fn quoted(line: &str) -> Vec<&str> {
    line.split('`').skip(1).step_by(2).collect()
}

fn src() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn root_file(directory: &str) -> String {
    fs::read_to_string(src().join(directory).join(if directory.is_empty() { "lib.rs" } else { "mod.rs" }))
        .unwrap()
}

/// A directory's modules, in the order that they are declared.
fn layers(directory: &str) -> Vec<String> {
    let code = root_file(directory);
    tokens(&code).windows(2).filter(|pair| pair[0] == "mod").map(|pair| pair[1].to_owned()).collect()
}

/// The names that a directory's root takes from its modules, each with the module.
fn exports(directory: &str) -> Vec<(String, String)> {
    let code = root_file(directory);
    let paths = paths(&code, &["root"]);
    let own = paths.iter().filter(|path| path.len() > 2 && path[0] == "root");
    own.map(|path| (path[path.len() - 1].to_owned(), path[1].to_owned())).collect()
}

fn entries(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// A layer's files, by their paths from `src`, with their code.
fn sources(directory: &str, layer: &str) -> Vec<(String, String)> {
    let root = src().join(directory).join(layer);
    let mut unvisited = vec![root.with_extension("rs"), root];
    let mut found = Vec::new();
    while let Some(path) = unvisited.pop() {
        if path.is_dir() {
            unvisited.extend(entries(&path));
        } else if path.is_file() && path.extension().is_some_and(|extension| extension == "rs") {
            let file = path.strip_prefix(src()).unwrap().to_str().unwrap().to_owned();
            found.push((file, fs::read_to_string(path).unwrap()));
        }
    }
    found
}

fn module_of(file: &str) -> Vec<&str> {
    file.trim_end_matches(".rs").split('/').filter(|&segment| segment != "mod").collect()
}

fn without_tests(code: &str) -> &str {
    code.split("#[cfg(test)]\nmod tests {").next().unwrap()
}

/// Each path that starts with `crate`, `super` or `self` in `module`, as from the crate's root.
fn paths<'a>(code: &'a str, module: &[&'a str]) -> Vec<Vec<&'a str>> {
    let tokens = tokens(code);
    let mut found = Vec::new();
    for start in 0..tokens.len() {
        let mut rest = &tokens[start..];
        let base = match rest {
            _ if matches!(tokens[..start], [.., ":", ":"] | [.., "(", "in"]) => continue,
            ["crate", ":", ":", ..] => Vec::new(),
            ["self" | "super", ":", ":", ..] => module.to_vec(),
            _ => continue,
        };
        expand(&mut rest, base, &mut found);
    }
    found
}

/// Reads one tree of paths, such as `a::{b, c::D}`, from the front of `tokens`.
fn expand<'a>(tokens: &mut &[&'a str], mut path: Vec<&'a str>, found: &mut Vec<Vec<&'a str>>) {
    loop {
        match *tokens.split_off_first().unwrap() {
            "{" => {
                while tokens[0] != "}" {
                    expand(tokens, path.clone(), found);
                    while !matches!(tokens[0], "," | "}") {
                        *tokens = &tokens[1..];
                    }
                    *tokens = tokens.strip_prefix(&[","]).unwrap_or(tokens);
                }
                *tokens = &tokens[1..];
                return;
            }
            "crate" | "self" => {}
            "super" => drop(path.pop()),
            name => path.push(name),
        }
        match tokens.strip_prefix(&[":", ":"]) {
            Some(rest) => *tokens = rest,
            None => return found.push(path),
        }
    }
}

/// The types that have an `impl` block of their own, and not one of a trait.
fn inherent_impls(code: &str) -> Vec<&str> {
    let mut found = Vec::new();
    for (start, _) in code.match_indices("impl").filter(|&(at, _)| at == 0 || code[..at].ends_with('\n')) {
        let mut nesting = 0;
        let mut outer = tokens(code[start..].split('{').next().unwrap());
        outer.retain(|&token| {
            nesting += i32::from(token == "<");
            let is_outer = nesting == 0;
            nesting -= i32::from(token == ">");
            is_outer
        });
        if !outer.contains(&"for") {
            found.push(outer[1]);
        }
    }
    found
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
