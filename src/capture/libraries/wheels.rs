//! Which installed wheel a shared object is from, by the metadata beside it.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const MOST_ENTRIES: usize = 8192;
const LARGEST_FILE: u64 = 32 << 20;

pub struct Wheel {
    /// As pip compares names: in lower case, with dashes.
    pub name: String,
    pub version: String,
    metadata: PathBuf,
    objects: Vec<PathBuf>,
}

/// The wheels with shared objects in each folder that has been looked into.
#[derive(Default)]
pub struct Wheels(HashMap<PathBuf, Vec<Arc<Wheel>>>);

fn read(path: &Path) -> String {
    let is_usual = fs::metadata(path).is_ok_and(|found| found.is_file() && found.len() <= LARGEST_FILE);
    if is_usual { String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned() } else { String::new() }
}

fn plain_name(name: &str) -> String {
    name.to_lowercase().replace(['_', '.'], "-")
}

fn wheel_at(info: &Path, folder: &Path) -> Option<Wheel> {
    let (name, version) = info.file_name()?.to_str()?.strip_suffix(".dist-info")?.rsplit_once('-')?;
    let record = read(&info.join("RECORD"));
    let files = record.lines().filter_map(|line| line.split(',').next()).filter(|file| file.contains(".so"));
    let objects: Vec<_> = files.map(|file| folder.join(file)).collect();
    let metadata = info.join("METADATA");
    (!objects.is_empty()).then(|| Wheel { name: plain_name(name), version: version.to_owned(), metadata, objects })
}

impl Wheel {
    /// The names of those that it requires. What only an extra asks for counts too, if it is installed.
    fn requires(&self) -> Vec<String> {
        let metadata = read(&self.metadata);
        let mut names = Vec::new();
        for header in metadata.lines().take_while(|line| !line.is_empty()) {
            if let Some(requirement) = header.strip_prefix("Requires-Dist:")
                && let Some(name) = requirement.trim().split([' ', '=', '<', '>', '~', '!', ';', '[', '(']).next()
            {
                names.push(plain_name(name));
            }
        }
        names
    }
}

impl Wheels {
    fn in_folder(&mut self, folder: &Path) -> &[Arc<Wheel>] {
        self.0.entry(folder.to_owned()).or_insert_with(|| {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten().take(MOST_ENTRIES);
            entries.filter_map(|entry| wheel_at(&entry.path(), folder)).map(Arc::new).collect()
        })
    }

    pub fn of(&mut self, object: &Path) -> Option<Arc<Wheel>> {
        for folder in object.ancestors().skip(1) {
            if let Some(wheel) =
                self.in_folder(folder).iter().find(|wheel| wheel.objects.iter().any(|own| own == object))
            {
                return Some(wheel.clone());
            }
        }
        None
    }

    /// The file of this name in a wheel that the object's own wheel requires.
    pub fn required_by(&mut self, object: &Path, name: &str) -> Option<PathBuf> {
        let wheel = self.of(object)?;
        let requires = wheel.requires();
        let required =
            self.in_folder(wheel.metadata.ancestors().nth(2)?).iter().filter(|other| requires.contains(&other.name));
        required.flat_map(|other| &other.objects).find(|file| file.ends_with(name) && file.is_file()).cloned()
    }
}
