//! Simulated directories. Until one is synced, each change to it may or may not survive.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Component, Path};

use super::file::Inode;
use crate::runtime::DirEntry;

const ROOT: usize = 0;

#[derive(Clone)]
enum Node {
    File(Inode),
    Dir(usize),
}

type Entries = BTreeMap<String, Node>;
/// Entries that change atomically: each name, and its new node if it has one.
type Change = Vec<(String, Option<Node>)>;

#[derive(Default)]
struct Dir {
    entries: Entries,
    durable: Entries,
    unsynced: Vec<Change>,
}

impl Dir {
    fn change(&mut self, change: Change) {
        apply(&mut self.entries, change.clone());
        self.unsynced.push(change);
    }

    fn sync(&mut self) {
        self.unsynced.drain(..).for_each(|change| apply(&mut self.durable, change));
    }
}

fn apply(entries: &mut Entries, change: Change) {
    for (name, node) in change {
        match node {
            Some(node) => entries.insert(name, node),
            None => entries.remove(&name),
        };
    }
}

/// Relative paths start at the root too.
fn names(path: &Path) -> impl Iterator<Item = &str> {
    path.components().filter_map(|part| if let Component::Normal(name) = part { name.to_str() } else { None })
}

pub struct Tree {
    dirs: Vec<Dir>,
}

impl Tree {
    pub fn new() -> Self {
        Self { dirs: vec![Dir::default()] }
    }

    fn find(&self, path: &Path) -> io::Result<Node> {
        names(path).try_fold(Node::Dir(ROOT), |node, name| match node {
            Node::Dir(dir) => Ok(self.dirs[dir].entries.get(name).ok_or(ErrorKind::NotFound)?.clone()),
            Node::File(_) => Err(ErrorKind::NotADirectory.into()),
        })
    }

    fn dir(&self, path: &Path) -> io::Result<usize> {
        if let Node::Dir(dir) = self.find(path)? { Ok(dir) } else { Err(ErrorKind::NotADirectory.into()) }
    }

    pub fn file(&self, path: &Path) -> io::Result<Inode> {
        if let Node::File(file) = self.find(path)? { Ok(file) } else { Err(ErrorKind::IsADirectory.into()) }
    }

    /// The directory that holds `path`, and its name there.
    fn place(&self, path: &Path) -> io::Result<(usize, String)> {
        let (parent, name) = path.parent().zip(names(path).last()).ok_or(ErrorKind::InvalidInput)?;
        Ok((self.dir(parent)?, name.into()))
    }

    pub fn list(&self, path: &Path) -> io::Result<Vec<DirEntry>> {
        let entries = self.dirs[self.dir(path)?].entries.iter();
        Ok(entries
            .map(|(name, node)| DirEntry { name: name.clone(), is_dir: matches!(node, Node::Dir(_)) })
            .collect())
    }

    pub fn create_file(&mut self, path: &Path) -> io::Result<Inode> {
        let ((dir, name), file) = (self.place(path)?, Inode::default());
        if self.dirs[dir].entries.contains_key(&name) {
            self.file(path)?;
            self.unlink(path)?;
        }
        self.dirs[dir].change(vec![(name, Some(Node::File(file.clone())))]);
        Ok(file)
    }

    pub fn create_dirs(&mut self, path: &Path) -> io::Result<()> {
        let mut dir = ROOT;
        for name in names(path) {
            dir = match self.dirs[dir].entries.get(name) {
                Some(Node::Dir(child)) => *child,
                Some(Node::File(_)) => return Err(ErrorKind::AlreadyExists.into()),
                None => {
                    let child = self.dirs.len();
                    self.dirs.push(Dir::default());
                    self.dirs[dir].change(vec![(name.into(), Some(Node::Dir(child)))]);
                    child
                }
            };
        }
        Ok(())
    }

    pub fn unlink(&mut self, path: &Path) -> io::Result<()> {
        let (dir, name) = self.place(path)?;
        self.dirs[dir].change(vec![(name, None)]);
        Ok(())
    }

    /// Atomic within one directory. Between two, each half is durable on its own.
    pub fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let node = self.find(from)?;
        let ((from_dir, from_name), (to_dir, to_name)) = (self.place(from)?, self.place(to)?);
        if self.list(to).is_ok_and(|entries| !entries.is_empty()) {
            return Err(ErrorKind::DirectoryNotEmpty.into());
        }
        if from_dir == to_dir {
            self.dirs[to_dir].change(vec![(from_name, None), (to_name, Some(node))]);
        } else {
            self.dirs[from_dir].change(vec![(from_name, None)]);
            self.dirs[to_dir].change(vec![(to_name, Some(node))]);
        }
        Ok(())
    }

    pub fn sync_dir(&mut self, path: &Path) -> io::Result<()> {
        let dir = self.dir(path)?;
        self.dirs[dir].sync();
        Ok(())
    }

    /// `top` and all that is under it.
    fn walk(&self, top: Node) -> Vec<Node> {
        let mut nodes = vec![top];
        let mut visited = 0;
        while let Some(node) = nodes.get(visited).cloned() {
            if let Node::Dir(dir) = node {
                nodes.extend(self.dirs[dir].entries.values().cloned());
            }
            visited += 1;
        }
        nodes
    }

    fn files(&self, top: Node) -> impl Iterator<Item = Inode> + use<> {
        self.walk(top)
            .into_iter()
            .filter_map(|node| if let Node::File(file) = node { Some(file) } else { None })
    }

    pub fn sync_all(&mut self, path: &Path) -> io::Result<()> {
        for node in self.walk(self.find(path)?) {
            match node {
                Node::File(file) => file.lock().unwrap().sync(),
                Node::Dir(dir) => self.dirs[dir].sync(),
            }
        }
        Ok(())
    }

    pub fn bytes_under(&self, path: &Path) -> u64 {
        self.find(path).map_or(0, |top| self.files(top).map(|file| file.lock().unwrap().len() as u64).sum())
    }

    pub fn evict_all(&mut self) {
        self.files(Node::Dir(ROOT)).for_each(|file| file.lock().unwrap().evict());
    }

    pub fn lose_power(&mut self, rng: &mut fastrand::Rng) {
        for dir in &mut self.dirs {
            let survival = [0.0, 0.5, 0.9, 1.0][rng.usize(..4)];
            dir.unsynced.retain(|_| rng.f64() < survival);
            dir.sync();
            dir.entries = dir.durable.clone();
        }
        self.files(Node::Dir(ROOT)).for_each(|file| file.lock().unwrap().lose_power(rng));
    }
}
