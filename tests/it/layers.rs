//! The import rules of `docs/architecture.md`, checked on the source.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use syn::{Item, ItemMod, ItemUse, UseTree, Visibility, visit::Visit};

use crate::support::{list_files, resolve_repo_path};

/// A module imports only from earlier layers. Modules that share a layer do not import each other.
const LAYERS: &[&[&str]] = &[
    &["domain"],
    &["system"],
    &["ledger", "cache"],
    &["forge", "similarity"],
    &["source", "model"],
    &["triage"],
    &["queue"],
    &["report", "config"],
    &["app"],
    &["scan", "gate"],
    &["commands", "service"],
    &["server"],
    &["cli"],
];

/// A path from the crate root, such as `["ledger", "format", "row"]`.
type ModulePath = Vec<String>;

/// The paths that one file names, outside its unit tests.
#[derive(Default)]
struct FileImports {
    imports: Vec<Vec<String>>,
    /// By exported name, the path in the `pub use`.
    reexports: BTreeMap<String, Vec<String>>,
}

impl Visit<'_> for FileImports {
    fn visit_item_mod(&mut self, module: &ItemMod) {
        if module.ident != "tests" {
            syn::visit::visit_item_mod(self, module);
        }
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        for path in flatten_use_tree(&item.tree) {
            if matches!(item.vis, Visibility::Inherited) {
                self.imports.push(path);
            } else if path.len() > 1 {
                // A path of one segment exports a macro that this file defines.
                self.reexports.insert(path[path.len() - 1].clone(), path);
            }
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        // A single segment is a local name, or a module that only `pub(in …)` names.
        if path.segments.len() > 1 {
            self.imports.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        syn::visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &Visibility) {}
}

fn flatten_use_tree(tree: &UseTree) -> Vec<Vec<String>> {
    match tree {
        UseTree::Path(path) => {
            flatten_use_tree(&path.tree).into_iter().map(|rest| [vec![path.ident.to_string()], rest].concat()).collect()
        }
        UseTree::Group(group) => group.items.iter().flat_map(flatten_use_tree).collect(),
        UseTree::Name(name) => vec![vec![name.ident.to_string()]],
        UseTree::Rename(rename) => vec![vec![rename.ident.to_string()]],
        UseTree::Glob(_) => vec![vec!["*".into()]],
    }
}

struct Crate(BTreeMap<ModulePath, FileImports>);

impl Crate {
    /// `files` has each module's path, with `/` between its parts, and its source.
    fn parse(files: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut modules = BTreeMap::new();
        for (name, source) in files {
            let syntax = syn::parse_file(&source).unwrap();
            let mut imports = FileImports::default();
            imports.visit_file(&syntax);
            if let Some(directory) = name.strip_suffix("/mod") {
                let is_declaration = |item: &Item| matches!(item, Item::Mod(_) | Item::Use(_));
                assert!(syntax.items.iter().all(is_declaration), "{directory}/mod.rs must only declare and re-export");
            }
            modules.insert(name.trim_end_matches("/mod").split('/').map(String::from).collect(), imports);
        }
        Self(modules)
    }

    /// The module that defines what `path` names within `importer`; `None` for another crate's item.
    fn resolve_module(&self, importer: &[String], path: &[String]) -> Option<ModulePath> {
        let mut module = importer.to_vec();
        for segment in path {
            let child = [&module[..], std::slice::from_ref(segment)].concat();
            let reexport = self.0.get(&module).and_then(|file| file.reexports.get(segment));
            match (segment.as_str(), reexport) {
                ("crate", _) => module.clear(),
                ("super", _) => module.truncate(module.len() - 1),
                ("self", _) => {}
                _ if self.0.contains_key(&child) => module = child,
                (_, Some(target)) => return self.resolve_module(&module, target),
                (_, None) => break,
            }
        }
        (!module.is_empty() && module != importer).then_some(module)
    }

    /// Each import as an edge between the two sibling modules in which its ends lie.
    fn list_edges(&self) -> BTreeSet<(ModulePath, ModulePath)> {
        let mut edges = BTreeSet::new();
        for (importer, file) in &self.0 {
            for target in file.imports.iter().filter_map(|path| self.resolve_module(importer, path)) {
                if let Some(depth) = importer.iter().zip(&target).position(|(a, b)| a != b) {
                    edges.insert((importer[..=depth].to_vec(), target[..=depth].to_vec()));
                }
            }
        }
        edges
    }

    /// The edges that lie on a cycle, or between two cycles.
    fn find_cycles(&self) -> Vec<String> {
        let mut edges = self.list_edges();
        loop {
            let (importers, targets): (BTreeSet<_>, BTreeSet<_>) = edges.iter().cloned().unzip();
            let edge_count = edges.len();
            edges.retain(|(importer, target)| targets.contains(importer) && importers.contains(target));
            if edges.len() == edge_count {
                return edges.iter().map(format_edge).collect();
            }
        }
    }

    fn find_layer_violations(&self) -> Vec<String> {
        let find_layer = |module: &ModulePath| {
            let layer = LAYERS.iter().position(|names| names.contains(&module[0].as_str()));
            layer.unwrap_or_else(|| panic!("module {} is in no layer", module[0]))
        };
        let mut edges = self.list_edges();
        edges.retain(|(importer, target)| {
            let is_model_importing_ledger = importer == &["model"] && target == &["ledger"];
            is_model_importing_ledger || (importer.len() == 1 && find_layer(importer) <= find_layer(target))
        });
        edges.iter().map(format_edge).collect()
    }
}

fn format_edge((importer, target): &(ModulePath, ModulePath)) -> String {
    format!("{} -> {}", importer.join("::"), target.join("::"))
}

fn parse_source_tree() -> Crate {
    let root = resolve_repo_path("src");
    let mut files = Vec::new();
    for path in list_files(&root) {
        let relative_path = path.strip_prefix(&root).unwrap().display().to_string();
        if let Some(name) = relative_path.strip_suffix(".rs").filter(|name| !["lib", "main"].contains(name)) {
            files.push((name.to_string(), fs::read_to_string(&path).unwrap()));
        }
    }
    Crate::parse(files)
}

#[test]
fn modules_import_only_from_earlier_layers() {
    assert_eq!(parse_source_tree().find_layer_violations(), [""; 0]);
}

#[test]
fn no_directory_has_an_import_cycle() {
    assert_eq!(parse_source_tree().find_cycles(), [""; 0]);
}

#[test]
fn violations_are_found_through_reexports_and_inline_paths() {
    let files = [
        ("domain/mod", "mod a; mod b; pub use a::A;"),
        ("domain/a", "use super::b::B; pub struct A(B);"),
        ("domain/b", "use super::A; pub struct B(Box<A>, crate::app::App);"),
        ("app", "pub struct App;"),
    ];
    let example = Crate::parse(files.map(|(name, source)| (name.into(), source.into())));
    assert_eq!(example.find_cycles(), ["domain::a -> domain::b", "domain::b -> domain::a"]);
    assert_eq!(example.find_layer_violations(), ["domain -> app"]);
}
