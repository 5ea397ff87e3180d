//! `roundtrip` and `stream` on iceoryx2's publish-subscribe, between two pinned processes.
//! The twin of `bench/harness/link.hpp`.

use std::mem::MaybeUninit;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use harness::data::{PERIOD, sum};
use harness::{Args, Report, ns_since, time_rounds};
use iceoryx2::port::update_connections::UpdateConnections;
use iceoryx2::port::{listener::Listener, notifier::Notifier};
use iceoryx2::port::{publisher::Publisher, subscriber::Subscriber};
use iceoryx2::prelude::*;

type Ipc = ipc::Service;
type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

const LINE_WORDS: usize = 8;

/// One side's end of a service in each direction, with messages of `WORDS` words.
struct Link<const WORDS: usize> {
    publisher: Publisher<Ipc, [u64; WORDS], ()>,
    subscriber: Subscriber<Ipc, [u64; WORDS], ()>,
    events: Option<(Notifier<Ipc>, Listener<Ipc>)>,
}

impl<const WORDS: usize> Link<WORDS> {
    fn open(node: &Node<Ipc>, args: &Args, side: usize) -> Outcome<Self> {
        let name = |to: usize| ServiceName::new(&format!("to-{to}"));
        let service = |to| -> Outcome<_> {
            Ok(node
                .service_builder(&name(to)?)
                .publish_subscribe::<[u64; WORDS]>()
                .payload_alignment(Alignment::new(64).expect("a power of two"))
                .max_publishers(1)
                .max_subscribers(1)
                .history_size(0)
                .subscriber_max_buffer_size(args.number("depth") as usize)
                .enable_safe_overflow(false)
                .open_or_create()?)
        };
        let event =
            |to| -> Outcome<_> { Ok(node.service_builder(&name(to)?).event().open_or_create()?) };
        let events = match args.text("wait") {
            "sleep" => Some((
                event(1 - side)?.notifier_builder().create()?,
                event(side)?.listener_builder().create()?,
            )),
            _ => None,
        };
        let (outgoing, incoming) = (service(1 - side)?, service(side)?);
        let publisher = outgoing
            .publisher_builder()
            .backpressure_strategy(BackpressureStrategy::RetryUntilDelivered)
            .create()?;
        let subscriber = incoming.subscriber_builder().create()?;
        while outgoing.dynamic_config().number_of_subscribers() == 0 {
            std::thread::yield_now();
        }
        // A publisher whose queue is full waits only for a subscriber that has connected to it, and
        // otherwise drops the message. So each side connects, and then tells the other.
        publisher.update_connections()?;
        subscriber.update_connections()?;
        let link = Self { publisher, subscriber, events };
        link.send(1, |_| 0);
        link.receive(|_| ());
        Ok(link)
    }

    /// Loans a message and writes `word(0..count)` to its start.
    #[inline]
    fn send(&self, count: usize, word: impl Fn(usize) -> u64) {
        let mut sample = self.publisher.loan_uninit().expect("a free sample");
        // SAFETY: an uninitialised array is an array of uninitialised words.
        let words: &mut [MaybeUninit<u64>; WORDS] =
            unsafe { &mut *sample.payload_mut().as_mut_ptr().cast() };
        for (at, slot) in words[..count].iter_mut().enumerate() {
            slot.write(word(at));
        }
        // SAFETY: the receiver reads only the words written, and the rest is mapped memory.
        let receivers = unsafe { sample.assume_init() }.send().expect("delivery");
        assert_eq!(receivers, 1, "a message was dropped");
        if let Some((notifier, _)) = &self.events {
            notifier.notify().expect("a notification");
        }
    }

    #[inline]
    fn receive<R>(&self, read: impl FnOnce(&[u64; WORDS]) -> R) -> R {
        loop {
            if let Some(sample) = self.subscriber.receive().expect("a connection") {
                return read(&sample);
            }
            if let Some((_, listener)) = &self.events {
                listener.blocking_wait(|_| {}).expect("a wake-up");
            }
        }
    }

    fn receive_line(&self) -> [u64; LINE_WORDS] {
        self.receive(|words| *words.first_chunk().expect("a line"))
    }

    fn roundtrip(&self, args: &Args, side: usize) -> Report {
        let (warmup, rounds) = (args.number("warmup"), args.number("rounds"));
        if side == 1 {
            for _ in 0..warmup + 2 * rounds {
                let line = self.receive_line();
                self.send(LINE_WORDS, |at| line[at] + 1);
            }
            return Report::default();
        }
        let mut checksum = 0;
        let mut trip = |round: u64| {
            self.send(LINE_WORDS, |at| round % PERIOD + 1 + at as u64);
            checksum += sum(&self.receive_line());
        };
        let ns = time_rounds(args, &mut trip);
        let latencies_ns = (warmup + rounds..warmup + 2 * rounds)
            .map(|round| {
                let start = Instant::now();
                trip(round);
                ns_since(start)
            })
            .collect();
        Report { latencies_ns, ..Report::new(ns, checksum) }
    }

    fn stream(&self, args: &Args, side: usize) -> Report {
        if side == 0 {
            time_rounds(args, |round| self.send(WORDS, |at| round % PERIOD + at as u64));
            self.receive(|_| ());
            return Report::default();
        }
        let mut checksum = 0;
        let ns = time_rounds(args, |_| checksum += self.receive(|words| sum(words)));
        self.send(1, |_| 0);
        Report::new(ns, checksum)
    }
}

fn run<const WORDS: usize>(args: &Args, config: &Config, side: usize) -> Outcome<Report> {
    let node = NodeBuilder::new()
        .config(config)
        .signal_handling_mode(SignalHandlingMode::Disabled)
        .create::<Ipc>()?;
    let link = Link::<WORDS>::open(&node, args, side)?;
    let report = match args.workload.as_str() {
        "roundtrip" => link.roundtrip(args, side),
        "stream" => link.stream(args, side),
        other => return Err(format!("unknown workload {other}").into()),
    };
    // A message can be lost with its publisher, so side 1 stays until its last one was read.
    match side {
        0 => link.send(1, |_| 0),
        _ => {
            while link.subscriber.has_samples() == Ok(false) {
                std::thread::yield_now();
            }
        }
    }
    Ok(report)
}

/// Gives this run files of its own, and starts a process that removes them once the run's other
/// processes have ended, however they do. iceoryx2 itself always leaves one segment behind.
fn private_files() -> Outcome<(Config, Child)> {
    let prefix = format!("millrace_iox2_{}_", std::process::id());
    let folder = format!("/tmp/{prefix}");
    std::fs::create_dir_all(&folder)?;
    let mut config = Config::default();
    config.global.prefix = FileName::new(prefix.as_bytes())?;
    config.global.set_root_path(&Path::new(folder.as_bytes())?);
    let sweeper = Command::new("sh")
        .args(["-c", &format!("read -r _; rm -rf {folder} /dev/shm/{prefix}*")])
        .stdin(Stdio::piped())
        .process_group(0)
        .spawn()?;
    Ok((config, sweeper))
}

fn main() {
    let args = Args::parse();
    set_log_level(LogLevel::Error);
    let (config, mut sweeper) = private_files().expect("a folder for iceoryx2");
    harness::fork_each(2, |side| {
        args.pin(side);
        let report = match args.number("bytes") {
            64 => run::<8>(&args, &config, side),
            65_536 => run::<8_192>(&args, &config, side),
            4_194_304 => run::<524_288>(&args, &config, side),
            other => panic!("no message type of {other} bytes"),
        };
        report.expect("iceoryx2 runs").print();
    });
    sweeper.wait().expect("the sweeper ends");
}
