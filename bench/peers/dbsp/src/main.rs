//! `nexmark-q*` on dbsp. Each round is a transaction of `events` events, which are made while the
//! clock stands still, as in `bench/millrace/nexmark.cpp`.

mod events;
mod queries;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use dbsp::circuit::CircuitConfig;
use dbsp::typed_batch::IndexedZSetReader;
use dbsp::utils::Tup2;
use dbsp::{DBData, Runtime};
use harness::data::hash;
use harness::{Args, Report, ns_since};

use events::{Hashed, Time};
use queries::{Keyed, Rows};

#[global_allocator]
static ALLOCATOR: dbsp::mimalloc::MiMalloc = dbsp::mimalloc::MiMalloc;
static CHECKSUM: AtomicU64 = AtomicU64::new(0);

fn add(results: impl Iterator<Item = (u64, i64)>) {
    let weighed = results.map(|(own, weight)| hash(own).wrapping_mul(weight as u64));
    CHECKSUM.fetch_add(weighed.fold(0, u64::wrapping_add), Ordering::Relaxed);
}

fn check<T: DBData + Hashed>(rows: Rows<T>) {
    rows.inspect(|batch| add(batch.iter().map(|(row, (), weight)| (row.hashed(), weight))));
}

fn check_keyed<K: DBData, V: DBData>(rows: Keyed<K, V>, hashed: fn(K, V) -> u64) {
    rows.inspect(move |batch| add(batch.iter().map(|(k, v, weight)| (hashed(k, v), weight))));
}

fn main() {
    let args = Args::parse();
    let [query, count, rounds] = ["query", "events", "rounds"].map(|key| args.number(key));
    let config = CircuitConfig::with_workers(args.number("workers") as usize);
    let (mut circuit, (persons, auctions, bids)) = Runtime::init_circuit(config, move |circuit| {
        let (persons, to_persons) = circuit.add_input_zset();
        let (auctions, to_auctions) = circuit.add_input_zset();
        let (bids, to_bids) = circuit.add_input_zset();
        match query {
            3 => check(queries::q3(&persons, &auctions)),
            4 => check_keyed(queries::q4(&auctions, &bids), |k, v| Tup2(k, v).hashed()),
            5 => check(queries::q5(&bids)),
            7 => check(queries::q7(&bids)),
            8 => check(queries::q8(&persons, &auctions)),
            9 => check_keyed(queries::q9(&auctions, &bids), |_, both| both.hashed()),
            17 => check_keyed(queries::q17(&bids), |k, v| Tup2(Tup2(k.0, Time(k.1)), v).hashed()),
            19 => check_keyed(queries::q19(&bids), |_, ranked| ranked.1.hashed()),
            other => panic!("no query {other}"),
        }
        Ok((to_persons, to_auctions, to_bids))
    })
    .expect("the circuit is built");

    let reads_persons = query == 3 || query == 8;
    let reads_auctions = reads_persons || query == 4 || query == 9;
    let (mut new_persons, mut new_auctions, mut new_bids) = (Vec::new(), Vec::new(), Vec::new());
    let mut ns = 0;
    for round in 0..rounds {
        for number in round * count..(round + 1) * count {
            match number % 50 {
                0 if reads_persons => new_persons.push(Tup2(events::person(number), 1)),
                1..=3 if reads_auctions => new_auctions.push(Tup2(events::auction(number), 1)),
                4.. if !reads_persons => new_bids.push(Tup2(events::bid(number), 1)),
                _ => {}
            }
        }
        let start = Instant::now();
        persons.append(&mut new_persons);
        auctions.append(&mut new_auctions);
        bids.append(&mut new_bids);
        circuit.transaction().expect("a transaction");
        ns += ns_since(start);
    }
    Report::new(ns, CHECKSUM.load(Ordering::Relaxed)).print();
}
