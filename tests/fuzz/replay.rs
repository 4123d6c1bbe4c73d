//! Runs each target on its seeds, on damaged copies of them, and on what the fuzzer has found.

use std::fs;
use std::path::Path;

use super::Target;

const DAMAGED_COPIES: usize = 300;

macro_rules! targets {
    ($($name:ident: $target:ident),*) => {$(
        #[test]
        fn $name() {
            replay(&super::$target, stringify!($name));
        }
    )*};
}

targets!(requests: REQUESTS, batches: BATCHES, sasl: SASL, properties: PROPERTIES, http: HTTP, disk: DISK);

fn replay(target: &Target, name: &str) {
    let seeds = target.seeds();
    for index in 0..target.parsers.len() {
        assert!(seeds.iter().any(|seed| usize::from(seed[0]) == index), "parser {index} has no seed");
    }
    for seed in &seeds {
        assert!(target.run(seed), "a seed is refused, so it reaches little: {}", seed.escape_ascii());
    }

    let mut rng = fastrand::Rng::with_seed(0);
    for _ in 0..DAMAGED_COPIES {
        let mut input = rng.choice(&seeds).unwrap().clone();
        let at = rng.usize(..input.len());
        input[at] = rng.choice([0, 1, 0x7f, 0x80, 0xff]).unwrap();
        target.run(&input);
    }

    let findings = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fuzz/findings");
    for finding in fs::read_dir(findings).unwrap().map(Result::unwrap) {
        if finding.file_name().to_string_lossy().starts_with(&format!("{name}-")) {
            println!("{:?}", finding.path());
            target.run(&fs::read(finding.path()).unwrap());
        }
    }
}
