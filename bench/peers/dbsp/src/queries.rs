//! The queries, with what dbsp has for input that only grows: chain aggregates, which keep no
//! records, and waterlines, which free windows that have closed.

use dbsp::dynamic::DynData;
use dbsp::utils::{Tup2, Tup3, Tup4, Tup5, Tup8};
use dbsp::{DBData, OrdIndexedZSet, OrdZSet, RootCircuit, Stream, TypedBox};

use crate::events::{Auction, Bid, Person, ShortBid, real};

pub type Rows<T> = Stream<RootCircuit, OrdZSet<T>>;
pub type Keyed<K, V> = Stream<RootCircuit, OrdIndexedZSet<K, V>>;
type Waterline = Stream<RootCircuit, TypedBox<u64, DynData>>;

const WINDOW: u64 = 10_000;
const SLIDE: u64 = 2_000;
const DAY: u64 = 86_400_000;

fn short(bid: &Bid) -> ShortBid {
    Tup5(bid.auction, bid.bidder, bid.price, bid.date_time, bid.extra.clone())
}

/// A step's records may still meet those of the step before, so it is one step behind.
fn waterline<T: DBData>(rows: &Rows<T>, time: fn(&T) -> u64) -> Waterline {
    let latest: Waterline = rows.waterline(|| 0, move |row, ()| time(row), |a, b| *a.max(b));
    latest.inner_typed().apply(|&time| time as usize).delay().apply(|&time| time as u64).typed_box()
}

pub fn q3(
    persons: &Rows<Person>,
    auctions: &Rows<Auction>,
) -> Rows<Tup4<String, String, String, u64>> {
    let locals = persons.flat_map_index(|p| {
        ["OR", "ID", "CA"]
            .contains(&p.state.as_str())
            .then(|| (p.id, Tup3(p.name.clone(), p.city.clone(), p.state.clone())))
    });
    let wanted = auctions.flat_map_index(|a| (a.category == 10).then_some((a.seller, a.id)));
    locals.join(&wanted, |_, p, id| Tup4(p.0.clone(), p.1.clone(), p.2.clone(), *id))
}

pub fn q4(auctions: &Rows<Auction>, bids: &Rows<Bid>) -> Keyed<u64, u64> {
    let lots = auctions.map_index(|a| (a.id, Tup3(a.category, a.date_time, a.expires)));
    let offers = bids.map_index(|b| (b.auction, Tup2(b.price, b.date_time)));
    lots.join_index(&offers, |id, lot, offer| {
        (lot.1..=lot.2).contains(&offer.1).then_some((Tup2(*id, lot.0), offer.0))
    })
    .chain_aggregate(|price, _| *price, |best, price, _| best.max(*price))
    .map_index(|(key, best)| (key.1, *best))
    .aggregate_linear_postprocess(
        |best| Tup2(*best as i64, 1i64),
        |total: Tup2<i64, i64>| real(total.0 as f64 / total.1 as f64),
    )
}

pub fn q5(bids: &Rows<Bid>) -> Rows<Tup3<u64, u64, u64>> {
    let waterline = waterline(bids, |bid| bid.date_time);
    // Bids are added up in panes first.
    let panes = bids.map(|b| Tup2(b.date_time / SLIDE * SLIDE, b.auction));
    let counts = panes
        .flat_map_index(|&Tup2(start, auction)| {
            (1..=WINDOW / SLIDE).map(move |n| (Tup2(start + n * SLIDE, auction), ()))
        })
        .aggregate_linear_retain_keys(&waterline, |key, now| key.0 > *now, |()| 1i64);
    // A count only grows, so the greatest is never retracted for good.
    counts
        .flat_map_index(|(key, count)| Some((key.0, Tup2(*count as u64, key.1))))
        .chain_aggregate(
            |own, _| vec![own.clone()],
            |most, own, weight| {
                if weight > 0 { keep_highest(most, own, |own| own.0) } else { most }
            },
        )
        .flat_map(|(end, most)| most.iter().map(|own| Tup3(*end, own.1, own.0)).collect::<Vec<_>>())
}

fn keep_highest<T: Clone>(mut best: Vec<T>, own: &T, score: fn(&T) -> u64) -> Vec<T> {
    if score(own) > score(&best[0]) {
        best.clear();
    }
    if best.first().is_none_or(|first| score(first) == score(own)) {
        best.push(own.clone());
    }
    best
}

pub fn q7(bids: &Rows<Bid>) -> Rows<ShortBid> {
    bids.map_index(|b| (b.date_time / WINDOW, short(b)))
        .chain_aggregate(
            |bid, _| vec![bid.clone()],
            |best, bid, _| keep_highest(best, bid, |bid| bid.2),
        )
        .flat_map(|(_, best)| best.clone())
}

pub fn q8(persons: &Rows<Person>, auctions: &Rows<Auction>) -> Rows<Tup3<u64, String, u64>> {
    let waterline = waterline(persons, |person| person.date_time);
    let joined = persons.map_index(|p| (Tup2(p.date_time / WINDOW, p.id), p.name.clone()));
    let opened = auctions.map_index(|a| (Tup2(a.date_time / WINDOW, a.seller), a.reserve));
    let open = |key: &Tup2<u64, u64>, now: &u64| key.0 >= now / WINDOW;
    joined.accumulate_integrate_trace_retain_keys(&waterline, open);
    opened.accumulate_integrate_trace_retain_keys(&waterline, open);
    joined.join(&opened, |key, name, reserve| Tup3(key.1, name.clone(), *reserve))
}

pub fn q9(auctions: &Rows<Auction>, bids: &Rows<Bid>) -> Keyed<u64, Tup2<Auction, ShortBid>> {
    let rank = |both: &Tup2<Auction, ShortBid>| (both.1.2, !both.1.3);
    auctions
        .map_index(|a| (a.id, a.clone()))
        .join_index(&bids.map_index(|b| (b.auction, short(b))), |id, auction, bid| {
            (auction.date_time..=auction.expires)
                .contains(&bid.3)
                .then(|| (*id, Tup2(auction.clone(), bid.clone())))
        })
        .chain_aggregate(
            |both, _| both.clone(),
            move |best, both, _| {
                if (rank(both), both) > (rank(&best), &best) { both.clone() } else { best }
            },
        )
}

type Statistics = Tup8<u64, u64, u64, u64, u64, u64, u64, u64>;

pub fn q17(bids: &Rows<Bid>) -> Keyed<Tup2<u64, u64>, Statistics> {
    let add = |s: Statistics, &price: &u64, weight: i64| {
        let n = weight as u64;
        let (low, high) = (u64::from(price < 10_000), u64::from(price >= 1_000_000));
        let (count, sum) = (s.0 + n, s.7 + n * price);
        let ranks = (s.1 + n * low, s.2 + n * (1 - low - high), s.3 + n * high);
        let mean = real(sum as f64 / count as f64);
        Tup8(count, ranks.0, ranks.1, ranks.2, s.4.min(price), s.5.max(price), mean, sum)
    };
    bids.map_index(|b| (Tup2(b.auction, b.date_time / DAY), b.price)).chain_aggregate(
        move |price, weight| add(Tup8(0, 0, 0, 0, u64::MAX, 0, 0, 0), price, weight),
        add,
    )
}

pub fn q19(bids: &Rows<Bid>) -> Keyed<u64, Tup2<u64, Bid>> {
    bids.map_index(|b| (b.auction, Tup2(!b.price, b.clone()))).topk_asc(10)
}
