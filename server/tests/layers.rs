//! The modules of the core and of the cluster crate import each other in one direction only.

#![cfg(test)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use walkdir::WalkDir;

/// The names from a crate's root down.
type ModulePath = Vec<String>;

/// A path as a file spells it, which begins with `crate`, `super` or `self`.
struct Mention {
    segments: Vec<String>,
    /// The name that a `use` gives it in that file.
    imported_as: Option<String>,
}

struct Crate {
    modules: BTreeMap<ModulePath, Vec<Mention>>,
}

impl Crate {
    fn read(folder: &str) -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
        let files =
            WalkDir::new(&root).into_iter().map(Result::unwrap).filter(|entry| entry.file_type().is_file());
        Self::of(files.map(|file| {
            let name = file.path().strip_prefix(&root).unwrap().to_str().unwrap().to_owned();
            (name, fs::read_to_string(file.path()).unwrap())
        }))
    }

    /// Tests may import what they like.
    fn of(files: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut modules = BTreeMap::new();
        for (name, source) in files {
            let Some(name) = name.strip_suffix(".rs") else { continue };
            let module = Vec::from_iter(
                name.split('/').filter(|part| !["lib", "mod"].contains(part)).map(String::from),
            );
            if !module.iter().any(|part| part == "tests" || part == "fixtures") {
                let without_tests = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
                modules.insert(module, mentions(without_tests));
            }
        }
        Self { modules }
    }

    /// The module that defines what `from` calls `segments`, through any re-exports.
    fn resolve(&self, from: &[String], segments: &[String]) -> ModulePath {
        let mut module = from.to_vec();
        for (position, segment) in segments.iter().enumerate() {
            let child = [&module[..], std::slice::from_ref(segment)].concat();
            match segment.as_str() {
                "crate" => module.clear(),
                "super" => _ = module.pop(),
                "self" => {}
                _ if self.modules.contains_key(&child) => module = child,
                _ => {
                    let mut imports = self.modules[&module].iter();
                    let Some(import) = imports.find(|import| import.imported_as.as_ref() == Some(segment))
                    else {
                        break;
                    };
                    return self.resolve(&module, &[&import.segments, &segments[position + 1..]].concat());
                }
            }
        }
        module
    }

    /// For each module, the siblings that it or a module in it uses, each with one place where it does.
    fn imports(&self) -> BTreeMap<ModulePath, BTreeMap<ModulePath, String>> {
        let mut imports = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (user, mentions) in &self.modules {
            for mention in mentions {
                let used = self.resolve(user, &mention.segments);
                if let Some(level) = user.iter().zip(&used).position(|(user, used)| user != used) {
                    let place = format!("{} uses {}", user.join("::"), mention.segments.join("::"));
                    imports
                        .entry(user[..=level].to_vec())
                        .or_default()
                        .insert(used[..=level].to_vec(), place);
                }
            }
        }
        imports
    }

    /// The imports that are part of a circle.
    fn circles(&self) -> Vec<String> {
        let imports = self.imports();
        let reaches = |from: &ModulePath, to: &ModulePath| {
            let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
            while let Some(module) = next.pop() {
                next.extend(
                    imports
                        .get(module)
                        .into_iter()
                        .flat_map(BTreeMap::keys)
                        .filter(|used| seen.insert(*used)),
                );
            }
            seen.contains(to)
        };
        let all =
            imports.iter().flat_map(|(user, used)| used.iter().map(move |(used, place)| (user, used, place)));
        all.filter(|(user, used, _)| reaches(used, user)).map(|(.., place)| place.clone()).collect()
    }
}

/// Words and punctuation, without the lines that are comments.
fn tokens(source: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut tokens = Vec::new();
    for line in source.lines().map(str::trim).filter(|line| !line.starts_with("//")) {
        let mut rest = line;
        while let Some(first) = rest.chars().next() {
            let length = match first {
                _ if is_word(first) => rest.find(|c| !is_word(c)).unwrap_or(rest.len()),
                _ if rest.starts_with("::") => 2,
                _ => first.len_utf8(),
            };
            tokens.push(&rest[..length]);
            rest = rest[length..].trim_start();
        }
    }
    tokens
}

fn mentions(source: &str) -> Vec<Mention> {
    let (tokens, mut found) = (tokens(source), Vec::new());
    let mut rest = &tokens[..];
    while let [before, after @ ..] = rest {
        rest = after;
        if let ["crate" | "super" | "self", "::", ..] = after {
            read_tree(&mut rest, Vec::new(), *before == "use", &mut found);
        }
    }
    found
}

/// Reads `a::b`, `a as b` or `a::{b, c}` from the start of `rest`.
fn read_tree(rest: &mut &[&str], mut segments: Vec<String>, is_import: bool, found: &mut Vec<Mention>) {
    while let [segment, "::", after @ ..] = *rest {
        segments.push((*segment).into());
        *rest = after;
    }
    let first = rest.split_off_first().unwrap();
    if *first == "{" {
        while rest[0] != "}" {
            read_tree(rest, segments.clone(), is_import, found);
            *rest = rest.strip_prefix(&[","]).unwrap_or(rest);
        }
        *rest = &rest[1..];
        return;
    }
    segments.extend((*first != "self").then(|| (*first).into()));
    let mut name = segments.last().cloned();
    if let ["as", alias, after @ ..] = *rest {
        (name, *rest) = (Some((*alias).into()), after);
    }
    found.push(Mention { segments, imported_as: name.filter(|_| is_import) });
}

#[test]
fn a_circle_is_found_through_a_re_export_and_from_inside_a_sibling() {
    let files = [
        ("lib.rs", "mod a;\npub use self::a::{Other, Thing as Renamed};"),
        ("a.rs", "fn f() { crate::b::g() }"),
        ("b/mod.rs", "// crate::c::h"),
        ("b/inner.rs", "use crate::{Renamed, b::{self}};"),
        ("c.rs", "use super::a;"),
    ];
    let example = Crate::of(files.map(|(name, source)| (name.into(), source.into())));
    assert_eq!(example.circles(), ["a uses crate::b::g", "b::inner uses crate::Renamed"]);
}

#[test]
fn the_cluster_crate_has_no_import_circle() {
    let circles = Crate::read("cluster/src").circles();
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn the_core_has_no_import_circle() {
    let circles = Crate::read("core/src").circles();
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn the_core_has_just_the_layers_that_it_lists_and_each_uses_only_earlier_ones() {
    let (_, list) = include_str!("../core/src/lib.rs").split_once("before it in this list:").unwrap();
    let (list, _) = list.split_once("\n\n").unwrap();
    let names = list.split('`').skip(1).step_by(2);
    let layers = Vec::from_iter(names.map(|name| vec![name.trim_end_matches("()").to_owned()]));
    let core = Crate::read("core/src");

    let at_the_top = core.modules.keys().filter(|module| module.len() == 1);
    assert_eq!(BTreeSet::from_iter(at_the_top), BTreeSet::from_iter(&layers));
    let imports = core.imports();
    for (position, layer) in layers.iter().enumerate() {
        for (used, place) in imports.get(layer).into_iter().flatten() {
            assert!(layers[..position].contains(used), "{place}");
        }
    }
}
