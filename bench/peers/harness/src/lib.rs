//! What the Rust peers share: arguments, pinning, timing, reporting and generated data.
//!
//! This is the twin of `bench/harness`. The suite's checksums show when the two disagree.

pub mod data;
pub mod graph;
pub mod word_counts;
pub mod words;

use std::collections::HashMap;
use std::fmt::Write;
use std::time::Instant;

/// The command line: `WORKLOAD key=value...`. The suite supplies every size.
pub struct Args {
    pub workload: String,
    values: HashMap<String, String>,
    cpus: Vec<usize>,
}

impl Args {
    /// Call this before pinning anything: it also reads the inherited CPU mask.
    pub fn parse() -> Self {
        let mut words = std::env::args().skip(1);
        let workload = words.next().expect("usage: WORKLOAD key=value...");
        let values = words
            .map(|word| {
                let (key, value) = word.split_once('=').expect("arguments are key=value");
                (key.to_owned(), value.to_owned())
            })
            .collect();
        // SAFETY: a zeroed set is valid, and the calls stay inside it.
        let cpus = unsafe {
            let mut set: libc::cpu_set_t = std::mem::zeroed();
            assert_eq!(libc::sched_getaffinity(0, size_of_val(&set), &mut set), 0);
            (0..libc::CPU_SETSIZE as usize).filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect()
        };
        Self { workload, values, cpus }
    }

    pub fn text(&self, key: &str) -> &str {
        self.values.get(key).unwrap_or_else(|| panic!("missing argument {key}="))
    }

    pub fn number(&self, key: &str) -> u64 {
        self.text(key).parse().unwrap_or_else(|_| panic!("{key}= takes a number"))
    }

    /// Pins the calling thread to the `index`th CPU of the inherited mask.
    pub fn pin(&self, index: usize) {
        // SAFETY: as in `parse`.
        unsafe {
            let mut set: libc::cpu_set_t = std::mem::zeroed();
            libc::CPU_SET(self.cpus[index % self.cpus.len()], &mut set);
            assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
        }
    }
}

/// One worker's result, printed as a line of JSON.
#[derive(Default)]
pub struct Report {
    pub ns: u64,
    pub checksum: u64,
    pub build_ns: Option<u64>,
    pub latencies_ns: Vec<u64>,
}

impl Report {
    pub fn new(ns: u64, checksum: u64) -> Self {
        Self { ns, checksum, ..Self::default() }
    }

    pub fn print(mut self) {
        let Self { ns, checksum, .. } = self;
        let (pid, peak) = (std::process::id(), peak_bytes());
        let mut line =
            format!(r#""ns":{ns},"checksum":{checksum},"pid":{pid},"peak_bytes":{peak}"#);
        if let Some(build_ns) = self.build_ns {
            write!(line, r#","build_ns":{build_ns}"#).unwrap();
        }
        self.latencies_ns.sort_unstable();
        for (name, permille) in [("p50_ns", 500), ("p99_ns", 990), ("p999_ns", 999)] {
            if let Some(value) = self.latencies_ns.get(self.latencies_ns.len() * permille / 1000) {
                write!(line, r#","{name}":{value}"#).unwrap();
            }
        }
        // One piece, hence one write: processes share the pipe.
        let line = format!("{{{line}}}\n");
        print!("{line}");
    }
}

fn peak_bytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("/proc is mounted");
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).expect("VmHWM");
    line.trim_end_matches("kB").trim().parse::<u64>().expect("a size") * 1024
}

pub fn ns_since(start: Instant) -> u64 {
    start.elapsed().as_nanos() as u64
}

/// Calls `run` for `warmup` rounds and then for `rounds` more, and returns the time of the latter.
pub fn time_rounds(args: &Args, mut run: impl FnMut(u64)) -> u64 {
    let (warmup, rounds) = (args.number("warmup"), args.number("rounds"));
    let mut start = Instant::now();
    for round in 0..warmup + rounds {
        if round == warmup {
            start = Instant::now();
        }
        run(round);
    }
    ns_since(start)
}

/// Runs `body(index)` in each of `count` child processes. The caller must have no other threads.
pub fn fork_each(count: usize, mut body: impl FnMut(usize)) {
    for index in 0..count {
        // SAFETY: the process has one thread.
        match unsafe { libc::fork() } {
            0 => {
                body(index);
                std::process::exit(0);
            }
            pid => assert!(pid > 0, "fork failed"),
        }
    }
    for _ in 0..count {
        let mut status = 0;
        // SAFETY: `status` outlives the call.
        assert!(unsafe { libc::wait(&mut status) } > 0 && status == 0, "a child failed");
    }
}
