//! A folder with one file per key, as Kubernetes and Docker mount secrets.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{
    Entry, Layer, MAX_DEPTH, MAX_FILES, Medium,
    entry::{in_list_order, too_deep},
    files::read_text,
};

/// The entries, and every folder that was listed.
pub(super) fn read(root: &Path) -> Result<(Layer, Vec<PathBuf>), String> {
    let (mut layer, mut folders) = (Layer::new(), Vec::new());
    let mut pending = vec![(root.to_owned(), Vec::new())];
    while let Some((path, names)) = pending.pop() {
        let origin = path.display().to_string();
        if names.len() > MAX_DEPTH {
            return Err(too_deep(&origin));
        }
        if layer.len() + folders.len() > MAX_FILES {
            return Err(format!("{}: it holds more than {MAX_FILES} files. Import a smaller folder.", root.display()));
        }
        if path.is_dir() {
            for child in children(&path)? {
                let name = child.file_name().unwrap_or_default().to_string_lossy().into_owned();
                pending.push((child, [names.as_slice(), &[name]].concat()));
            }
            folders.push(path);
        } else if path.is_file() {
            let text = read_text(&path)?;
            let line = text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text);
            layer.push(Entry::new(&names.join("."), line, &origin, Medium::ConfigTree).into());
        }
    }
    Ok((in_list_order(layer), folders))
}

/// In order of name, without the `..data` folders through which Kubernetes swaps a mount.
pub(super) fn children(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let listed = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let listed = listed.map_err(|error| format!("{}: it cannot be listed: {error}.", folder.display()))?;
    let shown = listed.iter().filter(|child| !child.file_name().as_encoded_bytes().starts_with(b".."));
    let mut paths: Vec<_> = shown.map(fs::DirEntry::path).collect();
    paths.sort();
    Ok(paths)
}
