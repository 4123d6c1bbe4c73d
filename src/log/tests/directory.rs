use super::*;

fn names(disk: &SimDisk, path: &str) -> Vec<String> {
    disk.list(path.as_ref()).unwrap().into_iter().map(|entry| entry.name).collect()
}

#[test]
fn an_empty_directory_is_formatted_and_joins_the_cluster() {
    let disk = SimDisk::new(0);
    drop(open_dirs(&disk, &["/a"], 7, Some("ours")).unwrap());
    assert_eq!(open_dirs(&disk, &["/b", "/a"], 7, None).unwrap().cluster_id.unwrap(), "ours");
    disk.lose_power();
    let meta = format!(
        "version=1\ncluster.id=ours\nnode.id=7\ndirectory.id={}\nmillrace.format.version=2\n",
        id(99)
    );
    assert_eq!(disk.read("/b/meta.properties".as_ref()).unwrap(), meta.as_bytes());
}

#[test]
fn a_directory_keeps_its_own_id_until_and_after_it_learns_the_others() {
    let disk = SimDisk::new(0);
    drop(open_dirs(&disk, &["/a"], -1, None).unwrap());
    disk.lose_power();
    let LogDirs { cluster_id, dirs } = open_dirs(&disk, &["/a"], -1, None).unwrap();
    assert_eq!((cluster_id, LogDirs::node_id(&*disk, &["/a".into()])), (None, None));
    LogDirs::identify(&dirs, 1001, &"ours".into()).unwrap();
    disk.lose_power();
    assert_eq!(LogDirs::node_id(&*disk, &["/new".into(), "/a".into()]), Some(1001));
    let LogDirs { cluster_id, dirs } = open_dirs(&disk, &["/a"], 1001, None).unwrap();
    assert_eq!((cluster_id.as_deref(), dirs[0].id()), (Some("ours"), Some(id(99))));
}

#[test]
fn a_new_disk_that_has_filled_learns_its_cluster_out_of_the_reserve() {
    let disk = SimDisk::new(0);
    let dirs = open_dirs(&disk, &["/a"], 1, None).unwrap().dirs;
    disk.set_capacity("/a", 1 << 20);
    dirs[0].check_space(10_000).unwrap();
    disk.set_capacity("/a", (1 << 20) - disk.space("/a".as_ref()).unwrap().available);
    LogDirs::identify(&dirs, 1, &"ours".into()).unwrap();
    drop(dirs);
    assert_eq!(open_dirs(&disk, &["/a"], 1, None).unwrap().cluster_id.as_deref(), Some("ours"));
}

#[test]
fn a_foreign_directory_is_refused_untouched() {
    let table = [
        (
            "version=1\ncluster.id=theirs\nnode.id=1\ndirectory.id=b8tRS7h4TJ2Vt43Dp85v2A\nmillrace.format.version=1",
            "cluster \"theirs\", not \"ours\"",
        ),
        (
            "version=1\ncluster.id=ours\nnode.id=2\ndirectory.id=b8tRS7h4TJ2Vt43Dp85v2A\nmillrace.format.version=1",
            "node 2, not 1",
        ),
        ("#\nversion=1\ncluster.id=ours\nnode.id=1\n", "belongs to Apache Kafka"),
        ("millrace.format.version=3", "has format version 3"),
        ("\0\0\0", "without a valid millrace.format.version"),
    ];
    for (meta, complaint) in table {
        let disk = SimDisk::new(0);
        disk.create_dir_all("/used".as_ref()).unwrap();
        disk.write("/used/meta.properties".as_ref(), meta.as_bytes()).unwrap();
        let error = open_dirs(&disk, &["/empty", "/used"], 1, Some("ours")).err().unwrap().to_string();
        assert!(error.contains("\"/used\"") && error.contains(complaint), "{error}");
        assert_eq!(
            (names(&disk, "/"), names(&disk, "/used")),
            (vec!["used".into()], vec!["meta.properties".into()])
        );
    }
}

#[test]
fn a_directory_in_use_or_without_its_identity_is_refused() {
    let rig = Rig::new();
    assert!(open_dir(&rig.disk).err().unwrap().to_string().contains("running broker"));
    rig.disk.restart();
    rig.disk.remove_file(format!("{ROOT}/meta.properties").as_ref()).unwrap();
    assert!(open_dir(&rig.disk).err().unwrap().to_string().contains("no meta.properties"));
}

#[test]
fn a_clean_shutdown_counts_once() {
    let rig = Rig::new();
    rig.log.dir().mark_clean_shutdown(7).unwrap();
    let rig = rig.reopen(|_| ());
    let evidence = |rig: &Rig| (rig.log.dir().had_clean_shutdown(), rig.log.dir().clean_shutdown_epoch());
    assert_eq!(evidence(&rig), (true, Some(7)));
    assert_eq!(evidence(&rig.reopen(|_| ())), (false, None));
}

#[test]
fn a_recreated_topic_inherits_nothing() {
    let (mut rig, _) = Rig::filled();
    rig.log.increment_start_offset(50);
    rig.flush().unwrap();
    rig.disk.restart();
    let mut rig = Rig::open(&rig.disk, id(1)).unwrap();
    let only = rig.append(batch(&[1], b"new"), 0).unwrap();
    rig.disk.restart();
    assert_eq!(Rig::open(&rig.disk, id(1)).unwrap().read_all(), [only]);
}

#[test]
fn a_loss_of_power_leaves_no_half_purged_partition_for_the_next_topic_of_its_name() {
    for seed in 0..30 {
        let mut rig = Rig::open(&SimDisk::new(seed), id(0)).unwrap();
        rig.append(batch(&[1], b"old"), 0).unwrap();
        rig.flush().unwrap();
        let dir = rig.log.dir();
        dir.purge(&dir.discard(&name(0), id(0)).unwrap().unwrap()).unwrap();
        rig.disk.lose_power();
        assert_eq!(Rig::open(&rig.disk, id(1)).unwrap().log.end_offset(), EndOffset(0), "seed {seed}");
    }
}

#[test]
fn a_job_that_outlives_its_log_touches_nothing() {
    let (mut rig, _) = Rig::filled();
    let (flush, roll, dir) = (rig.begin_flush(), rig.log.roll().unwrap(), rig.log.dir().clone());
    let reopen = || dir.open_log(&name(0), id(1), CONFIG, &mut HeaderDigest::default(), NOW);
    assert_eq!(reopen().err().map(|error| error.kind()), Some(io::ErrorKind::ResourceBusy));
    let discarded = dir.discard(&name(0), id(0)).unwrap().unwrap();
    assert_eq!(dir.discarded().unwrap(), std::slice::from_ref(&discarded));
    dir.purge(&discarded).unwrap();
    rig.log = reopen().unwrap();

    let before = rig.changes();
    rig.finish_flush(flush).and_then(|()| rig.log.rolled(roll.run())).unwrap();
    assert_eq!(
        (rig.changes(), rig.log.end_offset(), rig.log.durable_offset()),
        (before, EndOffset(0), DurableOffset(0))
    );
    assert_eq!((dir.discard(&name(0), id(0)).unwrap(), dir.discarded().unwrap()), (None, vec![]));
}

#[test]
fn many_partitions_are_made_with_no_sync_and_flushed_with_few() {
    let disk = SimDisk::new(0);
    let dir = open_dir(&disk).unwrap();
    let syncs = disk.count(DiskOperation::Sync);
    let open = |dir: &Arc<LogDir>, index| {
        dir.open_log(&name(index), id(0), CONFIG, &mut HeaderDigest::default(), NOW).unwrap()
    };
    let mut logs: Vec<_> = (0..100).map(|index| open(&dir, index)).collect();
    logs.iter_mut().for_each(|log| log.append(&mut batch(&[1], b"value"), 0, NOW).unwrap());
    assert_eq!(disk.count(DiskOperation::Sync), syncs);

    let flushes = logs.iter_mut().filter_map(|log| log.flush(|| HeaderDigest(0).snapshot())).collect();
    logs.iter_mut()
        .zip(Flush::run_all(&dir, flushes))
        .for_each(|(log, flushed)| log.flushed(flushed).unwrap());
    assert_eq!(disk.count(DiskOperation::Sync), syncs + 4);
    disk.lose_power();
    let dir = open_dir(&disk).unwrap();
    assert!((0..100).all(|index| open(&dir, index).durable_offset() == DurableOffset(1)));
}

#[test]
fn records_of_an_unknown_topic_are_set_aside_and_never_purged() {
    let ways: [fn(&Arc<SimDisk>); 2] = [
        |disk| drop(Rig::open(disk, id(1)).unwrap()),
        |disk| assert_eq!(open_dir(disk).unwrap().mark_stray(&name(0), id(0)).unwrap(), None),
    ];
    for disown in ways {
        let (Rig { disk, .. }, _) = Rig::filled();
        let records = disk.read(&path(FileKind::Log, 0)).unwrap();
        disk.restart();
        disown(&disk);
        let kept = format!("{ROOT}/topic-0.0-stray/{}", FileKind::Log.file_name(0));
        assert_eq!(disk.read(kept.as_ref()).unwrap(), records);
    }
}
