//! Starts timely the ways that the suite tries: `channels=typed|bytes`, `wait=spin|yield|park`,
//! and the allocator that `PEER_MALLOC` names.

mod malloc;
pub mod words;

use std::net::{TcpListener, TcpStream};

use harness::{Args, Report};
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::{AllocatorBuilder, Hooks};
use timely::dataflow::ProbeHandle;
use timely::worker::Worker;
use timely::{CommunicationConfig, WorkerConfig};

/// How a worker passes the time. Over TCP, spinning can starve timely's own network threads.
#[derive(Clone, Copy)]
enum Wait {
    Spin,
    Yield,
    Park,
}

/// A worker, with what every workload asks about it.
pub struct Run<'a> {
    pub args: &'static Args,
    pub worker: &'a mut Worker,
    pub index: u64,
    pub peers: u64,
    wait: Wait,
}

impl Run<'_> {
    fn step(&mut self) {
        match self.wait {
            Wait::Spin => self.worker.step(),
            Wait::Park => self.worker.step_or_park(None),
            Wait::Yield => {
                std::thread::yield_now();
                self.worker.step()
            }
        };
    }

    pub fn until(&mut self, probe: &ProbeHandle<u64>, time: u64) {
        while probe.less_than(&time) {
            self.step();
        }
    }

    pub fn finish_dataflows(&mut self) {
        while self.worker.has_dataflows() {
            self.step();
        }
    }
}

/// Runs `workload` on pinned workers and prints their reports.
pub fn launch(args: Args, workload: fn(&mut Run) -> Report) {
    let args: &'static Args = Box::leak(Box::new(args));
    let wait = match args.text("wait") {
        "spin" => Wait::Spin,
        "yield" => Wait::Yield,
        "park" => Wait::Park,
        other => panic!("unknown wait={other}"),
    };
    let body = move |worker: &mut Worker| {
        args.pin(worker.index());
        let (index, peers) = (worker.index() as u64, worker.peers() as u64);
        workload(&mut Run { args, worker, index, peers, wait }).print();
    };
    let workers = args.number("workers") as usize;
    if args.text("mode") == "threads" {
        let communication = match args.text("channels") {
            _ if workers == 1 => CommunicationConfig::Thread,
            "typed" => CommunicationConfig::Process(workers),
            "bytes" => CommunicationConfig::ProcessBinary(workers),
            other => panic!("unknown channels={other}"),
        };
        let config = timely::Config { communication, worker: WorkerConfig::default() };
        timely::execute(config, body).expect("timely starts");
        return;
    }
    let listeners: Vec<_> =
        (0..workers).map(|_| TcpListener::bind("127.0.0.1:0").expect("a loopback port")).collect();
    harness::fork_each(workers, |process| {
        let sockets = connect(&listeners, process).expect("loopback connections");
        let hooks = Hooks::default();
        let local = ProcessBuilder::new_typed_vector(1, hooks.refill.clone(), None);
        let (builders, guard) =
            initialize_networking_from_sockets(local, sockets, process, 1, hooks).expect("network");
        let builders = builders.into_iter().map(AllocatorBuilder::Tcp).collect();
        timely::execute::execute_from(builders, Box::new(guard), WorkerConfig::default(), body)
            .expect("timely starts");
    });
}

/// Connects each pair of processes. timely's own set-up needs fixed ports and sleeps for seconds.
fn connect(listeners: &[TcpListener], process: usize) -> std::io::Result<Vec<Option<TcpStream>>> {
    use std::io::{Read, Write};
    let mut sockets: Vec<_> = listeners.iter().map(|_| None).collect();
    for peer in 0..process {
        let mut socket = TcpStream::connect(listeners[peer].local_addr()?)?;
        socket.write_all(&process.to_le_bytes())?;
        sockets[peer] = Some(socket);
    }
    for _ in process + 1..listeners.len() {
        let (mut socket, _) = listeners[process].accept()?;
        let mut peer = [0; size_of::<usize>()];
        socket.read_exact(&mut peer)?;
        sockets[usize::from_le_bytes(peer)] = Some(socket);
    }
    sockets.iter().flatten().try_for_each(|socket| socket.set_nodelay(true))?;
    Ok(sockets)
}
