//! The library's modules form layers, and its files import one another in no circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// A module may import only from the layers before its own. So `backend` and `solver` cannot name each other.
const LAYERS: &[&[&str]] = &[
    &["error", "tuning"],
    &["choice", "cancel"],
    &["threads"],
    &["numeric"],
    &["data"],
    &["kernel", "shards"],
    &["matrix"],
    &["backend", "solver"],
    &["formulation", "gram"],
    &["nystroem"],
    &["params", "metrics"],
    &["model"],
    &["train"],
    &["estimator"],
    &["io"],
    &["selection"],
];

/// A module's path from the crate's root.
type Module = Vec<String>;

/// Collects the library's code by module, without tests and comments.
fn read_modules(path: &Path, module: Module, modules: &mut BTreeMap<Module, String>) {
    for entry in std::fs::read_dir(path).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        if ["bin", "lib", "tests"].contains(&name) {
            continue;
        }
        let mut child = module.clone();
        if name != "mod" {
            child.push(name.to_owned());
        }
        if path.is_dir() {
            read_modules(&path, child, modules);
        } else {
            let text = std::fs::read_to_string(&path).unwrap();
            let lines = text.lines().take_while(|&line| line != "mod tests {");
            let code: Vec<&str> = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
            modules.insert(child, code.join("\n"));
        }
    }
}

/// Every path in the code. A group such as `super::{cpu, outliers}` gives a path for each of its names.
fn paths(code: &str) -> Vec<String> {
    let ends_path = |character: char| !(character.is_alphanumeric() || "_:$".contains(character));
    let whole_paths = code.split(ends_path).filter(|path| !path.ends_with("::"));
    let mut paths: Vec<String> = whole_paths.map(str::to_owned).collect();
    for (start, opening) in code.match_indices("::{") {
        let prefix = code[..start].rsplit(ends_path).next().unwrap();
        let (group, _) = code[start + opening.len()..].split_once('}').unwrap();
        let names = group.split(ends_path).filter(|name| !name.is_empty());
        paths.extend(names.map(|name| format!("{prefix}::{name}")));
    }
    paths
}

/// The module that a path such as `super::block::Block` names, or `None` for a path that is not the crate's.
fn resolve(path: &str, from: &Module, modules: &BTreeMap<Module, String>) -> Option<Module> {
    let mut target = from.clone();
    for segment in path.split("::") {
        match segment {
            "crate" => target.clear(),
            "super" => target.truncate(target.len().saturating_sub(1)),
            _ => {
                target.push(segment.to_owned());
                if !modules.contains_key(&target) {
                    target.pop();
                    break;
                }
            }
        }
    }
    (path.contains("::") && target != *from).then_some(target)
}

/// The modules that each module names in a path. The crate's root is the empty path.
fn imports() -> BTreeMap<Module, BTreeSet<Module>> {
    let mut modules = BTreeMap::new();
    read_modules(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), Module::new(), &mut modules);
    let mut imports = BTreeMap::new();
    for (module, code) in &modules {
        let targets = paths(code).into_iter().filter_map(|path| resolve(&path, module, &modules));
        imports.insert(module.clone(), targets.collect());
    }
    imports
}

#[test]
fn modules_import_only_from_earlier_layers() {
    let layer = |module: &Module| {
        LAYERS.iter().position(|layer| layer.contains(&module.first().map_or("", String::as_str)))
    };
    let mut faults = Vec::new();
    for (module, targets) in imports() {
        assert!(layer(&module).is_some(), "{module:?} is in no layer");
        for target in targets.iter().filter(|target| target.first() != module.first()) {
            if layer(target).is_none() || layer(target) >= layer(&module) {
                faults.push(format!("{module:?} imports {target:?}"));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn files_import_in_no_circle() {
    let mut remaining = imports();
    // A file is on no circle if it imports none of the remaining files, or if none of them imports it.
    loop {
        let before = remaining.clone();
        remaining.retain(|module, targets| {
            targets.retain(|target| before.contains_key(target));
            !targets.is_empty() && before.values().any(|others| others.contains(module))
        });
        if remaining.len() == before.len() {
            break;
        }
    }
    assert!(remaining.is_empty(), "these files import in a circle: {remaining:?}");
}
