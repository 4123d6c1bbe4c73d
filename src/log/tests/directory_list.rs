//! Directories that are not mounted, replaced or retired.

use super::*;

const ALL: [&str; 3] = ["/a", "/b", "/c"];
const LOG: &str = "__cluster_metadata-0/00000000000000000000.log";

/// A controller's, with the metadata log in the first.
fn used(seed: u64) -> Arc<SimDisk> {
    let disk = SimDisk::new(seed);
    drop(open_dirs(&disk, &ALL, 1, Some("ours")).unwrap());
    disk.create_dir_all("/a/__cluster_metadata-0".as_ref()).unwrap();
    disk.write(&PathBuf::from("/a").join(LOG), b"votes").unwrap();
    disk.sync_file_system("/".as_ref()).unwrap();
    disk
}

/// Format 1 listed only the others, and only beside the metadata log.
fn used_by_format_1() -> Arc<SimDisk> {
    let disk = used(0);
    disk.write(&list_in("/a"), b"/b\n/c\n").unwrap();
    ["/b", "/c"].into_iter().for_each(|dir| disk.remove_file(&list_in(dir)).unwrap());
    disk
}

fn list_in(dir: &str) -> PathBuf {
    PathBuf::from(dir).join("millrace.directories")
}

fn unmount(disk: &SimDisk, dir: &str) {
    disk.rename(dir.as_ref(), format!("{dir}-unmounted").as_ref()).unwrap();
    disk.create_dir_all(dir.as_ref()).unwrap();
}

/// The directories that have failed, or why the start was refused.
fn start(disk: &Arc<SimDisk>, paths: &[&'static str]) -> Result<Vec<&'static str>, String> {
    let dirs = open_dirs(disk, paths, 1, None).map_err(|error| error.to_string())?.dirs;
    Ok(dirs.iter().filter(|dir| dir.check().is_err()).map(|dir| paths[dir.number()]).collect())
}

fn logs(disk: &SimDisk) -> Vec<&'static str> {
    let has_log = |dir: &&str| disk.read(&PathBuf::from(dir).join(LOG)).is_ok_and(|log| log == b"votes");
    ["/a", "/b", "/c", "/new"].into_iter().filter(has_log).collect()
}

#[test]
fn any_directory_shows_that_the_empty_ones_are_not_new() {
    for missing in [&["/a"][..], &["/b"], &["/c"], &["/a", "/b"], &["/a", "/c"], &["/b", "/c"]] {
        for disk in [used(0), used_by_format_1()] {
            missing.iter().for_each(|dir| unmount(&disk, dir));
            let seen = LogDirs::inspect(&*disk, &ALL.map(PathBuf::from), "/a".as_ref(), 1, None);
            assert_eq!(seen[0].path, PathBuf::from(missing[0]));
            match start(&disk, &ALL) {
                Ok(failed) => assert!(failed == missing && !failed.contains(&"/a")),
                Err(refusal) => {
                    assert!(missing[0] == "/a" && refusal.contains("mount its disk"), "{refusal}")
                }
            }
            assert!(missing.iter().all(|dir| disk.list(dir.as_ref()).unwrap().is_empty()));
        }
    }
}

#[test]
fn a_replaced_disk_is_used_once_its_line_is_gone_from_the_file_that_is_named() {
    for (replaced, keeper) in [("/a", "/b"), ("/b", "/a"), ("/c", "/a")] {
        for disk in [used(0), used_by_format_1()] {
            unmount(&disk, replaced);
            let seen = LogDirs::inspect(&*disk, &ALL.map(PathBuf::from), "/a".as_ref(), 1, None);
            assert!(seen[0].to_string().contains(list_in(keeper).to_str().unwrap()), "{seen:?}");
            let lines = String::from_utf8(disk.read(&list_in(keeper)).unwrap_or_default()).unwrap();
            let rest: Vec<_> = lines.lines().filter(|&line| line != replaced).collect();
            disk.write(&list_in(keeper), rest.join("\n").as_bytes()).unwrap();
            assert_eq!(start(&disk, &ALL), Ok(vec![]));
        }
    }
}

#[test]
fn a_first_start_that_is_cut_off_leaves_nothing_that_looks_emptied() {
    for changes in 0.. {
        let (disk, paths) = (SimDisk::new(changes), ALL.map(PathBuf::from));
        let open = || {
            LogDirs::open(&(disk.clone() as _), &paths, &[], &paths[2], 1, None, || id(0))
                .map(|opened| opened.dirs)
        };
        disk.crash_after(changes);
        drop(open());
        let has_crashed = disk.has_crashed();
        disk.lose_power();
        assert!(open().unwrap().iter().all(|dir| dir.check().is_ok()));
        if !has_crashed {
            break;
        }
    }
}

#[test]
fn the_metadata_log_follows_its_setting_through_any_crash() {
    for paths in [&["/b", "/c"][..], &["/c", "/a", "/b"], &["/new", "/a", "/b", "/c"]] {
        for changes in 0.. {
            let disk = used(changes);
            disk.crash_after(changes);
            drop(start(&disk, paths));
            let has_crashed = disk.has_crashed();
            disk.lose_power();
            assert!(logs(&disk).len() <= 1, "a voter could go back to an older log");
            assert_eq!((start(&disk, paths), logs(&disk)), (Ok(vec![]), vec![paths[0]]), "{changes} changes");
            if !has_crashed {
                break;
            }
        }
    }
}

#[test]
fn the_metadata_log_is_fetched_when_its_disk_is_back_but_never_from_another_node() {
    let disk = used(0);
    unmount(&disk, "/a");
    drop(open_dirs(&disk, &["/a"], 2, Some("ours")).unwrap());
    disk.rename("/a-unmounted/__cluster_metadata-0".as_ref(), "/a/__cluster_metadata-0".as_ref()).unwrap();
    assert_eq!((start(&disk, &["/b", "/c"]), logs(&disk)), (Ok(vec![]), vec!["/a"]));

    disk.rename("/a-unmounted/meta.properties".as_ref(), "/a/meta.properties".as_ref()).unwrap();
    assert_eq!((start(&disk, &["/b", "/c"]), logs(&disk)), (Ok(vec![]), vec!["/b"]));
}
