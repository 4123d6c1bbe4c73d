//! A log directory as one input: each file is a line with its path, and then its contents.

use std::path::Path;

use super::{ROOT, TOPIC_ID, snapshot};
use crate::fuzz::Separator;
use crate::runtime::Disk;
use crate::wire::batch::fuzz::{seal, unseal};

const BETWEEN_FILES: Separator = Separator(b"<FI>");

type Files = Vec<(String, Vec<u8>)>;

pub fn write(disk: &dyn Disk, input: &[u8]) {
    for file in BETWEEN_FILES.split(input) {
        let Some(end) = file.iter().position(|&byte| byte == b'\n') else { continue };
        let (name, contents) = (String::from_utf8_lossy(&file[..end]), &file[end + 1..]);
        let contents = match name.rsplit('.').next() {
            Some("log" | "swap") => seal(contents),
            Some("snapshot") => snapshot::seal(contents),
            _ => contents.to_vec(),
        };
        let path = Path::new(ROOT).join(&*name);
        // Its name may be that of a directory, or the reverse.
        let _ =
            disk.create_dir_all(path.parent().unwrap_or(&path)).and_then(|()| disk.write(&path, &contents));
    }
}

pub fn to_input(files: Files) -> Vec<u8> {
    BETWEEN_FILES.join(files.into_iter().map(|(name, contents)| {
        let contents = match name.rsplit('.').next() {
            Some("log" | "swap") => unseal(&contents),
            Some("snapshot") => snapshot::unseal(contents),
            _ => contents,
        };
        [name.as_bytes(), b"\n", &contents].concat()
    }))
}

pub fn read(disk: &dyn Disk) -> Files {
    let mut files = Files::new();
    for directory in ["", "t-0/"] {
        for entry in disk.list(&Path::new(ROOT).join(directory)).unwrap().iter().filter(|entry| !entry.is_dir)
        {
            let name = format!("{directory}{}", entry.name);
            files.push((name.clone(), disk.read(&Path::new(ROOT).join(name)).unwrap()));
        }
    }
    files.push(("t-0/millrace.holes".into(), b"0\n0\n".into()));
    files
}

/// As a stop leaves them just before a move from another disk is complete.
pub fn moving(files: &Files) -> Files {
    let copy = format!("t-0.{TOPIC_ID}-future/");
    let mut files = renamed(files, "t-0/", &copy);
    files.push((copy + "millrace.moved", format!("t-0 {TOPIC_ID} 1 6 2").into()));
    files
}

/// As a stop leaves them just before a compaction is.
pub fn swapping(files: &Files) -> Files {
    renamed(files, "00.log", "00.log.swap")
}

fn renamed(files: &Files, from: &str, to: &str) -> Files {
    files.iter().map(|(name, contents)| (name.replace(from, to), contents.clone())).collect()
}
