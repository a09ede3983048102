//! The screen's modules import each other in the order that `ui/mod.rs` gives.

use std::collections::BTreeMap;
use std::path::Path;

/// Reads the table at the top of `ui/mod.rs`, and returns each module's row.
fn layers() -> BTreeMap<&'static str, usize> {
    let mut layers = BTreeMap::new();
    let rows = include_str!("../mod.rs").lines().filter(|line| line.starts_with("//! | `"));
    for (layer, row) in rows.enumerate() {
        let modules = row.split('|').nth(1).unwrap();
        for module in modules.split('`').skip(1).step_by(2) {
            layers.insert(module, layer);
        }
    }
    layers
}

#[test]
fn a_module_imports_only_from_the_rows_above_its_own() {
    let layers = layers();
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/ui");
    for entry in walkdir::WalkDir::new(&root) {
        let path = entry.unwrap().into_path();
        if path.extension().is_none_or(|extension| extension != "rs") {
            continue;
        }
        let name = path.strip_prefix(&root).unwrap().with_extension("");
        let module = name.iter().next().unwrap().to_str().unwrap();
        if ["mod", "tests", "fuzz"].contains(&module) {
            continue;
        }
        let own = layers.get(module).unwrap_or_else(|| panic!("ui/mod.rs has no row for {module}"));
        let is_top = name.iter().count() == 1 || name.ends_with("mod");
        let text = std::fs::read_to_string(&path).unwrap();
        let text = if is_top { text.replace("use super::", "use crate::ui::") } else { text };
        for (other, layer) in &layers {
            let imports = ["::", ";"].iter().any(|end| text.contains(&format!("crate::ui::{other}{end}")));
            assert!(!imports || *other == module || layer < own, "{} imports {other}", path.display());
        }
    }
}
