//! The binary's files import each other in one direction, so each can be read alone.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// A module's path from the crate's root, such as `["heal", "state"]`.
type Module = Vec<String>;
type Graph = BTreeMap<Module, BTreeSet<Module>>;

/// Each module's code, without its comments and its tests.
fn read_modules(folder: &Path, parent: &Module, modules: &mut BTreeMap<Module, String>) {
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let mut module = parent.clone();
        if name != "mod" && name != "main" {
            module.push(name.into());
        }
        if path.is_dir() {
            read_modules(&path, &module, modules);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = std::fs::read_to_string(&path).unwrap();
            let lines = text.lines().take_while(|line| *line != "#[cfg(test)]");
            let code = lines.filter(|line| !line.trim_start().starts_with("//"));
            modules.insert(module, code.collect::<Vec<_>>().join("\n"));
        }
    }
}

/// The paths that follow `prefix` in `code`, with a group such as `a::{b, c}` spelt out.
fn paths_after(prefix: &str, code: &str) -> Vec<String> {
    let mut paths = Vec::new();
    for rest in code.split(prefix).skip(1) {
        let end = rest.find(|c: char| !c.is_alphanumeric() && c != '_' && c != ':').unwrap();
        let (path, rest) = rest.split_at(end);
        match rest.strip_prefix('{') {
            Some(group) => {
                let (members, _) = group.split_once('}').unwrap();
                assert!(!members.contains('{'), "write nested imports as separate lines");
                let members = members.split(',').map(str::trim).filter(|name| !name.is_empty());
                paths.extend(members.map(|member| format!("{path}{member}")));
            }
            None => paths.push(path.into()),
        }
    }
    paths
}

/// A module depends on its children, and on each file in which something that it names is defined.
fn dependencies(modules: &BTreeMap<Module, String>) -> Graph {
    let mut graph = Graph::new();
    for (module, code) in modules {
        let children = modules.keys().filter(|other| other.starts_with(module));
        let mut used: BTreeSet<Module> = children.cloned().collect();
        let parent = &module[..module.len().saturating_sub(1)];
        for (prefix, base) in [("crate::", &[][..]), ("super::", parent)] {
            for path in paths_after(prefix, code) {
                let mut target = base.to_vec();
                target.extend(path.split("::").map(String::from));
                while !modules.contains_key(&target) {
                    target.pop();
                }
                used.insert(target);
            }
        }
        used.remove(module);
        graph.insert(module.clone(), used);
    }
    graph
}

/// The modules that are in a circle, or that depend on one.
fn tangled(mut graph: Graph) -> Vec<String> {
    loop {
        let is_leaf = |used: &BTreeSet<Module>| used.iter().all(|other| !graph.contains_key(other));
        let Some((leaf, _)) = graph.iter().find(|(_, used)| is_leaf(used)) else { break };
        let leaf = leaf.clone();
        graph.remove(&leaf);
    }
    graph.keys().map(|module| module.join("::")).collect()
}

#[test]
fn the_binarys_files_form_no_circle() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/bin/reknit");
    let mut modules = BTreeMap::new();
    read_modules(&folder, &Module::new(), &mut modules);
    let tangled = tangled(dependencies(&modules));
    assert!(tangled.is_empty(), "these are in a circle, or depend on one: {tangled:?}");
}

#[test]
fn a_child_that_imports_from_its_parent_is_a_circle() {
    let module = |path: &[&str]| path.iter().map(|name| name.to_string()).collect();
    let modules = BTreeMap::from([
        (module(&["a"]), "mod b; mod c;".into()),
        (module(&["a", "b"]), "use super::{Item, c};".into()),
        (module(&["a", "c"]), String::new()),
    ]);
    assert_eq!(tangled(dependencies(&modules)), ["a", "a::b"]);
}
