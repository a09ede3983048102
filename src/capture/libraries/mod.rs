//! The CUDA libraries in a process: from its loaded objects and their files to news of who got which copy.

pub mod audit;
mod elf;
mod files;
mod wheels;

pub use files::{Files, Setting};

use crate::blame::{Blamer, Stack};
use crate::event::library::{LibraryNews, NotFound, Shadow};
use crate::event::{Author, Caller, Frame, Holder, Name, Origin, nvidia};
use crate::text;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

const MOST_OBJECTS: usize = 4096;
const MOST_FOLDERS: usize = 32;
/// Their versions are wanted even if they open their CUDA libraries by name.
const FRAMEWORKS: [&str; 10] =
    ["torch", "jax", "cupy", "numba", "tensorflow", "triton", "pycuda", "onnxruntime", "warp", "paddle"];

type PythonFrames = Vec<crate::blame::PythonFrame>;
pub type News = Vec<(Option<Arc<Origin>>, LibraryNews)>;

/// Which of the loader's searches has led to a place.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Variable,
    RunPath,
    Other,
}

/// What the loader does. Without an auditor there is only `Opened`, and no Python line.
pub enum Sighting {
    Started(Setting),
    Wants { name: String, asker: String, python: PythonFrames },
    Tries(String, Route),
    Opened { path: String, python: PythonFrames },
    Closed(String),
}

/// Which was loaded first: a library, or the object that needs it.
#[derive(Clone, Copy, PartialEq)]
enum LoadOrder {
    LibraryFirst,
    AskerFirst,
}

#[derive(Clone)]
struct Object {
    path: Name,
    /// The name by which others need it.
    soname: String,
    needed: Vec<String>,
    run_path: Vec<String>,
    is_searched_late: bool,
    /// How the loader found it, if an auditor has told.
    route: Option<Route>,
    owner: (Name, Author),
    load: Arc<Origin>,
    is_cuda: bool,
}

#[derive(Clone)]
struct Search {
    not_found: NotFound,
    load: Arc<Origin>,
    last_tried: String,
    route: Route,
}

/// One process's objects, in the order of their loading.
#[derive(Clone)]
pub struct Inventory {
    /// Whether an auditor has told of this very process from its start.
    pub is_followed: bool,
    setting: Setting,
    objects: Vec<Object>,
    search: Option<Search>,
    packages: BTreeSet<String>,
}

fn is_cuda(name: &str) -> bool {
    nvidia::is_cuda_library(name.as_bytes())
}

/// Describes a load whose line is unknown. It is blamed on the object that it was for, if that is known.
fn load_for(object: Option<(&str, &(Name, Author))>) -> Arc<Origin> {
    let (owner, author) = object.map_or(("unknown".into(), Author::Vendor), |(_, owner)| owner.clone());
    let frames =
        Vec::from_iter(object.map(|(path, _)| Arc::new(Frame { module: Some(path.into()), ..Frame::default() })));
    let caller = Caller { holder: Holder::Direct(owner.clone()), owner, author, inferred: false, depth: 0 };
    Arc::new(Origin { call: "dlopen".into(), caller, frames, driver_says: None })
}

impl Inventory {
    pub fn new(setting: Setting) -> Inventory {
        Inventory { is_followed: false, setting, objects: Vec::new(), search: None, packages: BTreeSet::new() }
    }

    pub fn forked(&self) -> Inventory {
        Inventory { is_followed: false, ..self.clone() }
    }

    pub fn take(&mut self, sighting: Sighting, files: &mut Files, blamer: &mut Blamer) -> News {
        let route = self.search.as_ref().map(|search| search.route);
        let mut news = if matches!(sighting, Sighting::Tries(..)) { News::new() } else { self.end_search() };
        match sighting {
            Sighting::Started(setting) => {
                *self = Inventory { is_followed: true, ..Inventory::new(setting) };
                news.push((None, LibraryNews::Followed));
            }
            Sighting::Wants { name, asker, python } => self.begin_search(name, &asker, python, blamer),
            Sighting::Tries(path, route) => self.add_try(path, route),
            Sighting::Opened { path, python } => news.extend(self.open(&path, route, python, files, blamer)),
            Sighting::Closed(path) => {
                let path = self.setting.plain(&path);
                for object in self.objects.extract_if(.., |object| object.path == path) {
                    if object.is_cuda || object.needed.iter().any(|name| is_cuda(name)) {
                        news.push((None, LibraryNews::Unloaded(object.path)));
                    }
                }
            }
        }
        news
    }

    fn python_load(&self, python: PythonFrames, blamer: &mut Blamer) -> Option<Arc<Origin>> {
        if python.is_empty() {
            return None;
        }
        let stack = Stack { python, ..Stack::default() };
        Some(Arc::new(blamer.blame(&self.setting.program, "dlopen".into(), &stack).origin))
    }

    fn begin_search(&mut self, name: String, asker: &str, python: PythonFrames, blamer: &mut Blamer) {
        let asker = self.setting.plain(asker);
        let is_needed = self.objects.iter().any(|object| object.path == asker && object.needed.contains(&name));
        let of_asker = blamer.owner_of_object(&self.setting.program, &asker);
        let load = self.python_load(python, blamer).unwrap_or_else(|| load_for(Some((&asker, &of_asker))));
        let owner = if is_needed { of_asker.0 } else { load.owner().clone() };
        let not_found = NotFound { name: text::file_name(&name).into(), asker, owner, folders: Vec::new(), is_needed };
        self.search = Some(Search { not_found, load, last_tried: String::new(), route: Route::Other });
        if name.contains('/') {
            self.add_try(name, Route::Other);
        }
    }

    fn add_try(&mut self, path: String, route: Route) {
        let Some(search) = &mut self.search else { return };
        let folder = self.setting.plain(path.rsplit_once('/').map_or("", |(folder, _)| folder));
        let folders = &mut search.not_found.folders;
        // Before each folder the loader tries its subfolders for this processor.
        folders.retain(|earlier| !Path::new(&**earlier).starts_with(&*folder) || self.setting.locate(earlier).is_dir());
        if folders.len() < MOST_FOLDERS && !folders.contains(&folder) {
            folders.push(folder);
        }
        search.last_tried = path;
        search.route = route;
    }

    /// Reports a search that found nothing. The loader stops at the first file that exists, so the last try decides.
    pub fn end_search(&mut self) -> News {
        match self.search.take() {
            Some(search) if !self.setting.locate(&search.last_tried).is_file() => {
                vec![(Some(search.load), LibraryNews::NotFound(search.not_found))]
            }
            _ => News::new(),
        }
    }

    /// With no Python line to go by, a CUDA library counts as loaded by the first object that needs it.
    fn load_that_needed(&self, soname: &String) -> Arc<Origin> {
        match self.objects.iter().find(|object| object.needed.contains(soname)) {
            Some(needer) => needer.load.clone(),
            None => load_for(None),
        }
    }

    /// Adds a newly loaded object, and links it to the CUDA libraries that it needs and to the objects that need it.
    fn open(
        &mut self,
        path: &str,
        route: Option<Route>,
        python: PythonFrames,
        files: &mut Files,
        blamer: &mut Blamer,
    ) -> News {
        let mut news = News::new();
        let path = self.setting.plain(path);
        if self.objects.len() >= MOST_OBJECTS || self.objects.iter().any(|object| object.path == path) {
            return news;
        }
        let dynamic = elf::dynamic(&self.setting.locate(&path)).unwrap_or_default();
        let soname = dynamic.soname.unwrap_or(text::file_name(&path).to_owned());
        let owner = blamer.owner_of_object(&self.setting.program, &path);
        let is_cuda = is_cuda(&path);
        let load = match self.python_load(python, blamer) {
            Some(line) => line,
            None if is_cuda => self.load_that_needed(&soname),
            None => load_for(Some((&path, &owner))),
        };
        let elf::Dynamic { needed, run_path, is_searched_late, .. } = dynamic;
        let object = Object { path, soname, needed, run_path, is_searched_late, route, owner, load, is_cuda };
        self.tell_package(&object, files, &mut news);
        if object.is_cuda {
            news.push((Some(object.load.clone()), LibraryNews::Loaded(files.library(&self.setting, &object.path))));
        }
        // Of two with one name, the loader gives others the first.
        let is_first = !self.objects.iter().any(|other| other.soname == object.soname);
        for other in &self.objects {
            if object.is_cuda && is_first && other.needed.contains(&object.soname) {
                self.link(other, &object, LoadOrder::AskerFirst, files, &mut news);
            }
        }
        for name in &object.needed {
            if let Some(library) = self.objects.iter().find(|other| other.is_cuda && other.soname == *name) {
                self.link(&object, library, LoadOrder::LibraryFirst, files, &mut news);
            }
        }
        self.objects.push(object);
        news
    }

    /// The object whose `DT_RPATH` leads to a library. The loader searches that of the object that needs it, then
    /// those of the objects that needed that one, and the program's. A `DT_RUNPATH` in the first turns them all off.
    fn rpath_to(&self, library: &Object) -> Option<Name> {
        if library.route.is_some_and(|route| route != Route::RunPath) || self.setting.is_preloaded(&library.path) {
            return None;
        }
        let needer_of = |needed: &Object| self.objects.iter().find(|other| other.needed.contains(&needed.soname));
        let first = needer_of(library);
        if first.is_some_and(|first| first.is_searched_late) {
            return None;
        }
        let needers = std::iter::successors(first, |object| needer_of(object)).take(MOST_FOLDERS);
        let mut searched = needers.chain(self.objects.first()).filter(|object| !object.is_searched_late);
        Some(searched.find(|object| self.setting.leads_to(&object.path, &object.run_path, &library.path))?.path.clone())
    }

    /// The variable that has led the loader to a library. Without an auditor, it is one that could have.
    fn variable_for(&self, library: &Object) -> Option<Name> {
        let is_by_path = match library.route {
            Some(route) => route == Route::Variable,
            None => self.setting.is_on_library_path(&library.path) && self.rpath_to(library).is_none(),
        };
        if self.setting.is_preloaded(&library.path) {
            return Some("LD_PRELOAD".into());
        }
        is_by_path.then(|| "LD_LIBRARY_PATH".into())
    }

    fn tell_package(&mut self, object: &Object, files: &mut Files, news: &mut News) {
        let uses_cuda = object.needed.iter().any(|name| is_cuda(name)) || FRAMEWORKS.contains(&&*object.owner.0);
        if !object.is_cuda
            && uses_cuda
            && let Some(wheel) = files.wheels.of(&self.setting.locate(&object.path))
            && self.packages.insert(wheel.name.clone())
        {
            news.push((
                None,
                LibraryNews::Package { name: wheel.name.as_str().into(), version: wheel.version.as_str().into() },
            ));
        }
    }

    /// Reports that an object needs a CUDA library, and whether the library shadows the object's own copy.
    fn link(&self, asker: &Object, library: &Object, order: LoadOrder, files: &mut Files, news: &mut News) {
        let setting = &self.setting;
        let owner = asker.owner.0.clone();
        news.push((None, LibraryNews::Needed { path: library.path.clone(), by: owner.clone() }));
        let Some(own) = files.own_copy(setting, &asker.path, &asker.run_path, &library.soname) else { return };
        if setting.are_one_file(&own, &library.path) {
            return;
        }
        let needs = setting.locate(&asker.path);
        let has = setting.locate(&own);
        let lacks = setting.locate(&library.path);
        let is_earlier = order == LoadOrder::LibraryFirst;
        let shadow = Shadow {
            asker: asker.path.clone(),
            owner,
            got: files.library(setting, &library.path),
            own: files.library(setting, &own),
            is_earlier,
            variable: self.variable_for(library),
            // A copy that another package has loaded as its own is a matter of the imports' order.
            rpath_of: if is_earlier { None } else { self.rpath_to(library) },
            symbol: elf::lacking_symbol(&needs, &has, &lacks).map(Name::from),
        };
        news.push((Some(asker.load.clone()), LibraryNews::Shadowed(shadow)));
    }
}
