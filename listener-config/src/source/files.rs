//! Which files are read, and in which order.

use std::{
    cell::Cell,
    collections::{HashMap, HashSet},
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    rc::Rc,
};

use super::{
    Entry, Environment, Layer, MAX_DEPTH, MAX_FILE_BYTES, MAX_FILES, Properties, Sources, Start, config_tree,
    format::{self, EXTENSIONS},
    profiles,
};

/// Each round goes through every key again.
const MAX_INCLUDE_ROUNDS: usize = 8;

/// Reads first what does not depend on profiles, which may name them, and then everything. Before Boot 2.4 a
/// profile's own file could include further profiles, which takes another round.
pub(crate) fn read(start: &Start, environment: &Environment) -> Result<Sources, String> {
    let mut parsed = Parsed::new();
    let mut profiles = {
        let (sources, properties) = Reader::new(environment, None, &mut parsed).read(start)?;
        profiles::active(&sources.layers, &properties.expander())?
    };
    for _ in 0..MAX_INCLUDE_ROUNDS {
        let (sources, properties) = Reader::new(environment, Some(&profiles), &mut parsed).read(start)?;
        let more = profiles::with_included(&profiles, &sources.layers, &properties.expander())?;
        if more.len() == profiles.len() {
            return Ok(sources);
        }
        profiles = more;
    }
    Err(format!("spring.profiles.include: profiles include others more than {MAX_INCLUDE_ROUNDS} deep. Flatten them."))
}

pub(super) fn read_text(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("{}: it cannot be read: {error}.", path.display()))?;
    format::check_size(&path.display().to_string(), bytes.len())?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// A file to read if it exists, and the extension that says how.
struct Candidate {
    path: PathBuf,
    extension: String,
}

impl Candidate {
    fn new(path: PathBuf) -> Self {
        Self { extension: path.extension().unwrap_or_default().to_string_lossy().to_lowercase(), path }
    }

    fn in_folder(folder: &Path, environment: &Environment) -> Vec<Self> {
        let names = environment.get("spring.config.name").filter(|names| !names.is_empty()).unwrap_or("application");
        let files = |name: &str| EXTENSIONS.map(|extension| Self::new(folder.join(format!("{name}.{extension}"))));
        names.split(',').map(str::trim).flat_map(files).collect()
    }

    fn for_profile(&self, profile: &str) -> Self {
        let mut name = self.path.file_stem().unwrap_or_default().to_owned();
        name.push(format!("-{profile}"));
        if let Some(extension) = self.path.extension() {
            name.push(".");
            name.push(extension);
        }
        Self { path: self.path.with_file_name(name), extension: self.extension.clone() }
    }
}

/// The documents of each file, so that all rounds see the same text.
type Parsed = HashMap<PathBuf, Vec<Layer>>;

struct Reader<'a> {
    parsed: &'a mut Parsed,
    environment: &'a Environment,
    profiles: Option<&'a [String]>,
    sources: Sources,
    /// What an import's placeholders can see.
    so_far: Properties,
    /// Each file is read once, which also ends a circle of imports.
    seen: HashSet<PathBuf>,
    depth: usize,
    looked_for: usize,
    spent_on_placeholders: Rc<Cell<usize>>,
}

impl<'a> Reader<'a> {
    fn new(environment: &'a Environment, profiles: Option<&'a [String]>, parsed: &'a mut Parsed) -> Self {
        let so_far = Properties::new(&[], environment);
        let (sources, seen, spent_on_placeholders) = Default::default();
        Self { parsed, environment, profiles, sources, so_far, seen, depth: 0, looked_for: 0, spent_on_placeholders }
    }

    fn read(mut self, start: &Start) -> Result<(Sources, Properties), String> {
        let here = Path::new("");
        let [others, spring] = self.environment.layers();
        match start {
            // As in Spring, a location replaces the usual places.
            Start::WorkingFolder if profiles::entries_of(&spring, "spring.config.location").next().is_some() => {}
            Start::WorkingFolder => {
                let folders = [Path::new("."), Path::new("./config")];
                let files = folders.into_iter().flat_map(|folder| Candidate::in_folder(folder, self.environment));
                self.files(&files.collect::<Vec<_>>())?;
            }
            Start::File(path) if !path.exists() => return Err(format!("{}: there is no such file.", path.display())),
            Start::File(path) if path.is_dir() => {
                return Err(format!("{}: it is a folder. Name a file in it.", path.display()));
            }
            Start::File(path) => self.files(&[Candidate::new(path.clone())])?,
            Start::Yaml(text) => self.documents(format::parse("yml", "YAML text", text)?, here)?,
        }
        for key in ["spring.config.location", "spring.config.additional-location", "spring.config.import"] {
            profiles::entries_of(&spring, key).try_for_each(|entry| self.imports(entry, here))?;
        }
        [others, spring].into_iter().for_each(|layer| self.push(layer));
        if let Some(json) = self.environment.get("SPRING_APPLICATION_JSON") {
            format::parse("yml", "SPRING_APPLICATION_JSON", json)?.into_iter().for_each(|layer| self.push(layer));
        }
        Ok((self.sources, self.so_far))
    }

    /// These files, then each profile's variants of them in any format.
    fn files(&mut self, files: &[Candidate]) -> Result<(), String> {
        files.iter().try_for_each(|file| self.file(file))?;
        for profile in self.profiles.unwrap_or_default() {
            for variant in files.iter().map(|file| file.for_profile(profile)) {
                if variant.path.extension().is_some() {
                    for extension in EXTENSIONS {
                        self.file(&Candidate::new(variant.path.with_extension(extension)))?;
                    }
                }
                self.file(&variant)?;
            }
        }
        Ok(())
    }

    fn file(&mut self, Candidate { path, extension }: &Candidate) -> Result<(), String> {
        self.look_for(path)?;
        // A file that cannot be looked at is not absent: reading it says what is wrong.
        let is_absent = match path.try_exists() {
            Ok(exists) => !exists,
            Err(error) => error.kind() == std::io::ErrorKind::NotADirectory,
        };
        if is_absent || !self.seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
            return Ok(());
        }
        let folder = path.parent().unwrap_or(path);
        self.sources.home.get_or_insert_with(|| folder.into());
        if !self.parsed.contains_key(path) {
            let documents = format::parse(extension, &path.display().to_string(), &read_text(path)?)?;
            self.parsed.insert(path.clone(), documents);
        }
        self.documents(self.parsed[path].clone(), folder)
    }

    fn look_for(&mut self, path: &Path) -> Result<(), String> {
        self.looked_for += 1;
        if self.looked_for > MAX_FILES {
            return Err(format!("profiles and imports add up to more than {MAX_FILES} possible files. Name fewer."));
        }
        self.sources.watched.insert(path.into());
        Ok(())
    }

    fn documents(&mut self, documents: Vec<Layer>, folder: &Path) -> Result<(), String> {
        for document in documents {
            if profiles::applies(&document, self.profiles, self.environment)? {
                let imports: Vec<_> = profiles::entries_of(&document, "spring.config.import").cloned().collect();
                self.push(document);
                imports.iter().try_for_each(|entry| self.imports(entry, folder))?;
            }
        }
        Ok(())
    }

    fn push(&mut self, layer: Layer) {
        self.so_far.add(self.sources.layers.len(), &layer);
        self.sources.layers.push(layer);
    }

    fn imports(&mut self, entry: &Entry, folder: &Path) -> Result<(), String> {
        let place = format!("{}: {}", entry.origin, entry.key);
        if self.depth == MAX_DEPTH {
            return Err(format!("{place} nests imports deeper than {MAX_DEPTH} levels. Flatten them."));
        }
        self.depth += 1;
        let locations = self.so_far.expander_within(&self.spent_on_placeholders).items(entry)?;
        for location in locations.iter().flat_map(|group| group.split(';')) {
            let optional = location.strip_prefix("optional:");
            let location = optional.unwrap_or(location);
            let found = match location.split_once(':') {
                Some(("configtree", path)) => self.trees(Path::new(path))?,
                Some(("file", path)) => self.import(Path::new(""), path)?,
                Some(("classpath", path)) => {
                    self.import(&self.sources.home.clone().unwrap_or_default(), path.trim_start_matches('/'))?
                }
                // One letter is a Windows drive.
                Some((scheme, _)) if scheme.len() > 1 => {
                    let message = format!("{place} names `{scheme}:`, which is not read. Use a file or `configtree:`.");
                    if optional.is_none() {
                        return Err(message);
                    }
                    self.sources.findings.warnings.push(message);
                    false
                }
                _ => self.import(folder, location)?,
            };
            if !found && optional.is_none() {
                return Err(format!("{place} names {location}, which does not exist. Create it, or add `optional:`."));
            }
        }
        self.depth -= 1;
        Ok(())
    }

    /// A file, a file with a hint such as `.env[.properties]`, or a folder. Returns whether it exists.
    fn import(&mut self, folder: &Path, location: &str) -> Result<bool, String> {
        let file = match location.strip_suffix(']').and_then(|hinted| hinted.rsplit_once("[.")) {
            Some((path, extension)) => Candidate { path: folder.join(path), extension: extension.into() },
            None => Candidate::new(folder.join(location)),
        };
        let exists = file.path.exists();
        let is_folder = location.ends_with('/');
        self.files(&if is_folder { Candidate::in_folder(&file.path, self.environment) } else { vec![file] })?;
        Ok(exists)
    }

    /// One folder, or with a final `*` each folder in it. Returns whether it exists.
    fn trees(&mut self, path: &Path) -> Result<bool, String> {
        let wildcard = path.parent().filter(|_| path.ends_with("*"));
        let folder = wildcard.unwrap_or(path);
        self.look_for(folder)?;
        if !folder.is_dir() {
            return Ok(false);
        }
        let roots = if wildcard.is_some() { config_tree::children(folder)? } else { vec![folder.into()] };
        for root in roots.into_iter().filter(|root| root.is_dir()) {
            if self.seen.insert(root.clone()) {
                let (layer, folders) = config_tree::read(&root)?;
                self.sources.watched.extend(folders);
                self.push(layer);
            }
        }
        Ok(true)
    }
}
