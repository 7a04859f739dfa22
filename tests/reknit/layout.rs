//! The modules of each crate import each other in one direction, so each can be read alone.
//!
//! This file needs only std, so it also runs without a build. From the workspace's root:
//! `CARGO_MANIFEST_DIR=$PWD rustc --edition 2024 --test tests/reknit/layout.rs -o target/layout && target/layout`

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

/// A module's path from the crate's root, such as `["heal", "state"]`.
type Module = Vec<String>;
/// The paths that each module of a crate names, from the crate's root.
type Imports = BTreeMap<Module, BTreeSet<Module>>;

/// The root file of each crate at or below `folder`.
fn crate_roots(folder: &Path) -> Vec<PathBuf> {
    if folder.join("Cargo.toml").exists() {
        return vec![folder.join("src/lib.rs")];
    }
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.filter(|path| path.is_dir()).flat_map(|path| crate_roots(&path)).collect()
}

/// The length of the comment, string or character literal that `code` starts with, if any.
fn comment_or_literal(code: &str) -> Option<usize> {
    let through = |start: usize, end: &str| Some(start + code[start..].find(end)? + end.len());
    let raw = code.strip_prefix("r").or(code.strip_prefix("br")).unwrap_or_default();
    let hashes = raw.len() - raw.trim_start_matches('#').len();
    if code.starts_with("//") {
        Some(through(0, "\n").unwrap_or(code.len()))
    } else if code.starts_with("/*") {
        through(0, "*/")
    } else if raw[hashes..].starts_with('"') {
        through(code.len() - raw.len() + hashes + 1, &format!("\"{}", "#".repeat(hashes)))
    } else if code.starts_with("'\\") {
        through(3, "'")
    } else if code.starts_with('\'') && code.chars().nth(2) == Some('\'') {
        through(1, "'")
    } else if code.starts_with('"') {
        let mut end = 1;
        while code.as_bytes()[end] != b'"' {
            end += if code.as_bytes()[end] == b'\\' { 2 } else { 1 };
        }
        Some(end + 1)
    } else {
        None
    }
}

/// The words and punctuation of `code`, without its comments and literals.
fn tokenize(mut code: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = code.chars().next() {
        if let Some(length) = comment_or_literal(code) {
            code = &code[length..];
            continue;
        }
        let length = match code.len() - code.trim_start_matches(is_in_word).len() {
            0 if code.starts_with("::") => 2,
            0 => first.len_utf8(),
            word => word,
        };
        if !first.is_whitespace() {
            tokens.push(&code[..length]);
        }
        code = &code[length..];
    }
    tokens
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The number of tokens in the item, field or statement that `tokens` start with.
fn item_length(tokens: &[&str]) -> usize {
    let mut depth = 0;
    for (index, token) in tokens.iter().enumerate() {
        match *token {
            "{" | "(" | "[" => depth += 1,
            "}" | ")" | "]" if depth == 0 => return index,
            "}" if depth == 1 => return index + 1,
            "}" | ")" | "]" => depth -= 1,
            ";" if depth == 0 => return index + 1,
            _ => {}
        }
    }
    tokens.len()
}

/// Adds the path that `tokens` start with to `paths`, with a group such as `a::{b, c}` spelt out.
/// Returns the tokens that follow it.
fn read_path<'a>(
    mut tokens: &'a [&'a str],
    mut path: Module,
    paths: &mut BTreeSet<Module>,
) -> &'a [&'a str] {
    loop {
        match tokens[0] {
            "{" => {
                while tokens[0] != "}" {
                    tokens = &tokens[1..];
                    if tokens[0] != "}" {
                        tokens = read_path(tokens, path.clone(), paths);
                    }
                }
                return &tokens[1..];
            }
            "crate" => path.clear(),
            "super" => _ = path.pop(),
            "self" => {}
            name => path.push(name.into()),
        }
        match &tokens[1..] {
            ["::", rest @ ..] => tokens = rest,
            ["as", _, rest @ ..] | rest => {
                paths.insert(path);
                return rest;
            }
        }
    }
}

/// The child modules that `tokens` declare and the paths that they name, outside of tests.
fn read_imports<'a>(mut tokens: &'a [&'a str], module: &Module) -> (Vec<String>, BTreeSet<Module>) {
    let mut children = Vec::new();
    let mut paths = BTreeSet::new();
    while !tokens.is_empty() {
        tokens = match tokens {
            ["#", "[", "cfg", "(", "test", ")", ..]
            | ["#", "[", "cfg", "(", "all", "(", "test", ..]
            | ["mod", "testing", ..] => &tokens[item_length(tokens)..],
            ["mod", name, ";", rest @ ..] => {
                children.push(name.to_string());
                rest
            }
            // An inline module counts as part of its file.
            ["mod", name, "{", ..] => {
                let (body, rest) = tokens.split_at(item_length(tokens));
                paths.extend(read_imports(&body[3..], &child_of(module, name)).1);
                rest
            }
            // A visibility, as in `pub(in crate::a)`, imports nothing.
            ["(", "in", ..] => &tokens[1 + item_length(&tokens[1..])..],
            ["crate" | "super", "::", ..] => read_path(tokens, module.clone(), &mut paths),
            _ => &tokens[1..],
        };
    }
    (children, paths)
}

fn child_of(module: &Module, name: &str) -> Module {
    module.iter().cloned().chain([name.to_owned()]).collect()
}

/// Adds `module` and all below it to `imports`. A module imports each child that it declares.
fn read_module(module: Module, source: &dyn Fn(&Module) -> String, imports: &mut Imports) {
    let (children, mut paths) = read_imports(&tokenize(&source(&module)), &module);
    for name in children {
        paths.insert(child_of(&module, &name));
        read_module(child_of(&module, &name), source, imports);
    }
    imports.insert(module, paths);
}

/// The shortest circle of imports that leads from `start` back to it.
fn circle_through(start: &Module, imports: &Imports) -> Option<Vec<Module>> {
    let mut seen = BTreeSet::new();
    let mut routes = VecDeque::from([vec![start.clone()]]);
    while let Some(route) = routes.pop_front() {
        let last = route.last().unwrap();
        for path in &imports[last] {
            // The file that a path leads into is its longest prefix that is a module.
            let mut next = path.clone();
            while !imports.contains_key(&next) {
                next.pop();
            }
            if next == *last {
                continue;
            }
            if next == *start {
                return Some(route);
            }
            if seen.insert(next.clone()) {
                routes.push_back(route.iter().cloned().chain([next]).collect());
            }
        }
    }
    None
}

/// Circles such as `a -> a::b -> a`, which together name every module that is on one.
fn circles(source: &dyn Fn(&Module) -> String) -> BTreeSet<String> {
    let mut imports = Imports::new();
    read_module(Module::new(), source, &mut imports);
    let mut circles = BTreeSet::new();
    for mut circle in imports.keys().filter_map(|module| circle_through(module, &imports)) {
        // Each circle starts at its least module, so that it is listed once.
        let least = (0..circle.len()).min_by_key(|&index| &circle[index]).unwrap();
        circle.rotate_left(least);
        circle.push(circle[0].clone());
        let name = |path: &Module| if path.is_empty() { "crate".into() } else { path.join("::") };
        circles.insert(circle.iter().map(name).collect::<Vec<_>>().join(" -> "));
    }
    circles
}

#[test]
fn no_crate_has_a_circle_of_imports() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut roots = vec![workspace.join("src/lib.rs"), workspace.join("src/bin/reknit/main.rs")];
    for folder in ["actors", "clients", "libs"] {
        roots.extend(crate_roots(&workspace.join(folder)));
    }
    let mut found = Vec::new();
    for root in roots {
        let source = |module: &Module| {
            if module.is_empty() {
                return fs::read_to_string(&root).unwrap();
            }
            let path = root.with_file_name(module.join("/"));
            fs::read_to_string(path.with_extension("rs"))
                .or_else(|_| fs::read_to_string(path.join("mod.rs")))
                .unwrap_or_else(|error| panic!("cannot read the module {path:?}: {error}"))
        };
        let folder = root.parent().unwrap().strip_prefix(workspace).unwrap().display();
        found.extend(circles(&source).iter().map(|circle| format!("{folder}: {circle}")));
    }
    assert!(found.is_empty(), "circles of imports:\n{}", found.join("\n"));
}

/// The circles of a crate with the modules `a`, `a::b`, `a::c` and `d`, given the code of `a::b`.
fn circles_with(code: &str) -> Vec<String> {
    let source = |module: &Module| match module.join("::").as_str() {
        "" => "mod a; mod d; pub mod testing; pub use d::Item;".into(),
        "a" => "mod b; mod c; #[cfg(test)] mod tests;".into(),
        "a::b" => code.to_owned(),
        "a::c" => String::new(),
        "d" => "use crate::a::b::Item;".into(),
        other => panic!("{other} is only for tests"),
    };
    circles(&source).into_iter().collect()
}

#[test]
fn each_way_to_close_a_circle_is_named() {
    assert_eq!(circles_with("use super::{c::{X as Y}, Item};"), ["a -> a::b -> a"]);
    assert_eq!(circles_with("fn f() { super::super::d::f('\"') }"), ["a::b -> d -> a::b"]);
    assert_eq!(circles_with("#[cfg(test)] fn f() {} use super::*;"), ["a -> a::b -> a"]);
    assert_eq!(
        circles_with("use crate::Item;"),
        ["crate -> a -> a::b -> crate", "crate -> d -> a::b -> crate"]
    );
}

#[test]
fn siblings_tests_comments_and_strings_close_no_circle() {
    for code in [
        "use super::c::{self, Item}; pub(in crate::a) fn f() {}",
        "#[cfg(test)] mod tests { use crate::Item; } mod inline { use super::*; }",
        "/// [`crate::Item`]\nconst TEXT: [&str; 2] = [\"\\\" crate::d\", r#\"\" crate::d\"#];",
    ] {
        assert_eq!(circles_with(code), [""; 0], "{code}");
    }
}
