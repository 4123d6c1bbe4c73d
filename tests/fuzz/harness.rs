//! Joins libFuzzer to the targets in `checks.rs`, which the library itself compiles.

use std::alloc::System;
use std::path::Path;
use std::{env, fs};

use cap::Cap;
pub use millrace::fuzz::Target;

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

#[macro_export]
macro_rules! target {
    ($name:ident) => {
        use millrace::fuzz::$name as TARGET;

        libfuzzer_sys::fuzz_target!(init: $crate::prepare(&TARGET), |input: &[u8]| {
            TARGET.run(input);
        });
    };
}

/// Writes the target's seeds to the directory in `MILLRACE_FUZZ_CORPUS`, and bounds the heap.
pub fn prepare(target: &Target) {
    if let Some(corpus) = env::var_os("MILLRACE_FUZZ_CORPUS") {
        for (index, seed) in target.seeds().iter().enumerate() {
            fs::write(Path::new(&corpus).join(format!("seed-{index}")), seed).expect("cannot write a seed");
        }
    }
    HEAP.set_limit(target.max_heap_bytes).expect("the heap is already over its limit");
}
