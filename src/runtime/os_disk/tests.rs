use std::io::{ErrorKind, IoSlice};

use super::*;

fn contents(file: &Arc<dyn File>) -> String {
    let mut bytes = vec![0; file.size().unwrap() as usize];
    file.read_at(0, &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

fn descriptors_under(directory: &Path) -> usize {
    let targets = fs::read_dir("/proc/self/fd").unwrap().filter_map(|fd| fs::read_link(fd.ok()?.path()).ok());
    targets.filter(|target| target.starts_with(directory)).count()
}

#[test]
fn many_files_share_few_descriptors() {
    let (root, disk) = (tempfile::tempdir().unwrap(), OsDisk::with_descriptors(4));
    let files: Vec<_> = (0..100).map(|n| disk.create(&root.path().join(n.to_string())).unwrap()).collect();
    for (n, file) in files.iter().enumerate() {
        let text = n.to_string();
        file.write_at(0, &[IoSlice::new(b"file "), IoSlice::new(b""), IoSlice::new(text.as_bytes())])
            .unwrap();
    }
    for (n, file) in files.iter().enumerate() {
        assert_eq!(contents(file), format!("file {n}"));
    }
    assert_eq!(descriptors_under(root.path()), 4);
    disk.keep_open(2);
    assert_eq!(descriptors_under(root.path()), 2);
    drop(files);
    assert_eq!(descriptors_under(root.path()), 0);
}

#[test]
fn a_core_neither_opens_nor_waits_for_a_file_of_an_isolated_log_directory() {
    let (root, disk) = (tempfile::tempdir().unwrap(), OsDisk::with_descriptors(1));
    let path = |name: &str| root.path().join(name);
    disk.isolate_log_dirs(&[root.path().into()]);
    let [evicted, open] = ["evicted", "open"].map(|name| disk.write(&path(name), b"bytes").unwrap());
    assert!(evicted.try_descriptor().is_none() && open.try_descriptor().is_some());
    let let_go_in_a_rename = || {
        drop(evicted);
        Ok(())
    };
    disk.descriptors.renaming(&path("evicted"), &path("moved"), let_go_in_a_rename).unwrap();
    drop(open);
    while descriptors_under(root.path()) > 0 {
        std::thread::yield_now();
    }
}

#[test]
fn a_private_directory_is_its_owners_alone() {
    let root = tempfile::tempdir().unwrap();
    let path = root.path().join("secrets");
    OsDisk::with_descriptors(1).create_private_dir(&path).unwrap();
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777, 0o700);
}

#[test]
fn a_closed_file_survives_renames_replacement_and_removal() {
    let (root, disk) = (tempfile::tempdir().unwrap(), OsDisk::with_descriptors(1));
    let path = |name: &str| root.path().join(name);
    disk.create_dir_all(&path("a")).unwrap();
    disk.create_dir_all(&path("ab")).unwrap();
    let names = ["a/moved", "a/replaced", "a/removed", "a/recreated", "ab/bystander"];
    let files = names.map(|name| disk.write(&path(name), name.as_bytes()).unwrap());

    disk.rename(&path("a/moved"), &path("a/replaced")).unwrap();
    disk.rename(&path("a"), &path("b")).unwrap();
    disk.remove_file(&path("b/removed")).unwrap();
    disk.write(&path("b/recreated"), b"new").unwrap();

    assert_eq!(files.each_ref().map(contents), names);
    assert_eq!(disk.read(&path("b/replaced")).unwrap(), b"a/moved");
    assert_eq!(disk.read(&path("b/recreated")).unwrap(), b"new");
}

#[test]
fn probes_agree_with_the_page_cache() {
    let (root, disk) = (tempfile::tempdir().unwrap(), OsDisk::with_descriptors(8));
    let file = disk.write(&root.path().join("file"), &[7; 100_000]).unwrap();
    let descriptor = file.try_descriptor().unwrap();
    let mut buffer = [0; 5000];
    assert!(file.is_resident(10, 99_990));
    assert!(sys::mapped_pages_resident(&descriptor, 10, 99_990).unwrap());
    assert!(file.try_read_at(95_000, &mut buffer).unwrap());
    assert_eq!(buffer, [7; 5000]);
    assert_eq!(file.read_at(95_001, &mut buffer).unwrap_err().kind(), ErrorKind::UnexpectedEof);

    file.sync().unwrap();
    sys::evict(&descriptor, 0, 0);
    // A file system in memory has nowhere to evict to.
    let resident = sys::mapped_pages_resident(&descriptor, 0, 100_000).unwrap();
    assert_eq!(file.is_resident(0, 100_000), resident);
}

#[test]
fn a_lock_has_one_holder() {
    let (root, disk) = (tempfile::tempdir().unwrap(), OsDisk::with_descriptors(8));
    let path = root.path().join(".lock");
    let held = disk.lock(&path).unwrap();
    assert_eq!(disk.lock(&path).err().map(|error| error.kind()), Some(ErrorKind::WouldBlock));
    drop(held);
    assert!(disk.lock(&path).is_ok());
}

#[test]
fn removing_many_held_files_pins_few_descriptors() {
    let (root, disk) = (tempfile::tempdir().unwrap(), OsDisk::with_descriptors(4));
    let paths: Vec<_> = (0..400).map(|n| root.path().join(n.to_string())).collect();
    let files: Vec<_> = paths.iter().map(|path| disk.write(path, b"held").unwrap()).collect();
    paths.iter().for_each(|path| disk.remove_file(path).unwrap());
    assert!(descriptors_under(root.path()) <= descriptors::MIN_PINNED + 4);
    assert_eq!(contents(&files[0]), "held");

    drop(files);
    let later = disk.write(&paths[0], b"later").unwrap();
    let _others: Vec<_> = paths[1..20].iter().map(|path| disk.create(path).unwrap()).collect();
    disk.remove_file(&paths[0]).unwrap();
    assert_eq!(contents(&later), "later");
}

#[test]
fn a_write_that_may_not_wait_says_when_the_file_cannot_be_opened_at_once() {
    let (root, disk) = (tempfile::tempdir().unwrap(), OsDisk::with_descriptors(4));
    let (path, parts) = (root.path().join("file"), [IoSlice::new(b"text")]);
    assert!(!disk.open_lazily(&path).try_write_at(0, &parts).unwrap());
    let file = disk.create(&path).unwrap();
    assert!(file.try_write_at(0, &parts).unwrap());
    assert_eq!(contents(&file), "text");
}

#[test]
fn a_large_file_is_written_and_read_in_pieces_and_outlives_its_removal() {
    let (root, disk) = (tempfile::tempdir().unwrap(), OsDisk::with_descriptors(4));
    let text: String = (0..500_000).map(|n| n.to_string()).collect();
    let [held, unheld] = ["held", "unheld"].map(|name| root.path().join(name));
    let file = disk.write(&held, text.as_bytes()).unwrap();
    drop(disk.write(&unheld, text.as_bytes()).unwrap());
    disk.remove_file(&held).unwrap();
    disk.remove_file(&unheld).unwrap();
    assert!(contents(&file) == text);
    assert_eq!(descriptors_under(root.path()), 1);
}

#[test]
fn overlapped_calls_each_run_once_and_keep_their_places() {
    let disk: &dyn Disk = &OsDisk::with_descriptors(4);
    for count in [0, 1, 5000] {
        let calls = AtomicUsize::new(0);
        let items = Vec::from_iter(0..count);
        let outputs = disk.map_overlapped(&items, |&item| {
            calls.fetch_add(1, Ordering::Relaxed);
            Ok(item)
        });
        assert_eq!((outputs.unwrap(), calls.into_inner()), (items, count));
    }
}

#[test]
fn overlapped_calls_end_at_a_failure() {
    let disk: &dyn Disk = &OsDisk::with_descriptors(4);
    let calls = AtomicUsize::new(0);
    let outcome = disk.map_overlapped(&[(); 5000], |()| {
        calls.fetch_add(1, Ordering::Relaxed);
        Err::<(), _>(ErrorKind::StorageFull.into())
    });
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::StorageFull);
    assert!(calls.into_inner() <= MAX_OVERLAP);
}
