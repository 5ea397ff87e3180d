//! The twin of `examples/nexmark/events.cpp` with its usual mix, and of `millrace::hash` for rows.

use std::sync::LazyLock;

use dbsp::utils::{Tup2, Tup3, Tup4, Tup5, Tup8};
use feldera_macros::IsNone;
use harness::data::{hash, hash_text};
use rkyv::{Archive, Deserialize, Serialize};
use size_of::SizeOf;

pub const EVENTS_PER_MS: u64 = 10;
const HOT_SPAN: u64 = 100;
const OPEN_AUCTIONS: u64 = 100;

pub trait Hashed {
    fn hashed(&self) -> u64;
}

fn mix_in(seed: u64, part: u64) -> u64 {
    hash(seed.rotate_left(23).wrapping_add(part).wrapping_add(0x9E37_79B9_7F4A_7C15))
}

impl Hashed for u64 {
    fn hashed(&self) -> u64 {
        hash(*self)
    }
}

impl Hashed for String {
    fn hashed(&self) -> u64 {
        hash_text(self.as_bytes())
    }
}

macro_rules! tuples {
    ($($name:ident<$($part:ident $index:tt),*>)*) => {$(
        impl<$($part: Hashed),*> Hashed for $name<$($part),*> {
            fn hashed(&self) -> u64 {
                [$(self.$index.hashed()),*].into_iter().fold(0, mix_in)
            }
        }
    )*};
}
tuples!(Tup2<A 0, B 1> Tup3<A 0, B 1, C 2> Tup4<A 0, B 1, C 2, D 3>);
tuples!(Tup8<A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7>);

macro_rules! records {
    ($($name:ident { $($field:ident: $kind:ty),* })*) => {$(
        #[derive(Clone, Default, Debug, Eq, PartialEq, Ord, PartialOrd, Hash)]
        #[derive(SizeOf, Archive, Serialize, Deserialize, IsNone)]
        #[archive_attr(derive(Ord, Eq, PartialEq, PartialOrd))]
        pub struct $name { $(pub $field: $kind),* }
    )*};
}
records! {
    Person {
        id: u64, name: String, email_address: String, credit_card: String, city: String,
        state: String, date_time: u64, extra: String
    }
    Auction {
        id: u64, item_name: String, description: String, initial_bid: u64, reserve: u64,
        date_time: u64, expires: u64, seller: u64, category: u64, extra: String
    }
    Bid {
        auction: u64, bidder: u64, price: u64, channel: String, url: String, date_time: u64,
        extra: String
    }
}

/// A `std::chrono` time point, which is hashed as its bytes.
pub struct Time(pub u64);

impl Hashed for Time {
    fn hashed(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&self.0.to_le_bytes())
    }
}

fn hash_of(fields: &[&dyn Hashed]) -> u64 {
    fields.iter().fold(0, |seed, field| mix_in(seed, field.hashed()))
}

impl Hashed for Auction {
    fn hashed(&self) -> u64 {
        let Self { id, item_name, description, initial_bid, reserve, seller, category, .. } = self;
        let (opens, expires) = (&Time(self.date_time), &Time(self.expires));
        let about = (item_name, description, &self.extra);
        hash_of(&[
            id,
            about.0,
            about.1,
            initial_bid,
            reserve,
            opens,
            expires,
            seller,
            category,
            about.2,
        ])
    }
}

impl Hashed for Bid {
    fn hashed(&self) -> u64 {
        let Self { auction, bidder, price, channel, url, date_time, extra } = self;
        hash_of(&[auction, bidder, price, channel, url, &Time(*date_time), extra])
    }
}

/// A bid without its channel and url.
pub type ShortBid = Tup5<u64, u64, u64, u64, String>;

impl Hashed for ShortBid {
    fn hashed(&self) -> u64 {
        hash_of(&[&self.0, &self.1, &self.2, &Time(self.3), &self.4])
    }
}

/// What hashes as the `double` with these bits does.
pub fn real(value: f64) -> u64 {
    hash(value.to_bits())
}

struct Dice {
    number: u64,
    seed: u64,
}

impl Dice {
    /// With the event's time.
    fn new(number: u64) -> (Self, u64) {
        let mut dice = Self { number, seed: number };
        dice.below(1);
        (dice, number / EVENTS_PER_MS)
    }

    fn below(&mut self, limit: u64) -> u64 {
        self.seed = Tup2(self.seed, self.number).hashed();
        (self.seed >> 16) % limit
    }

    fn among(&mut self, texts: &[&'static str]) -> &'static str {
        texts[self.below(texts.len() as u64) as usize]
    }

    fn pick(&mut self, newest: u64, odds: u64, recent: u64) -> u64 {
        if self.below(odds) != odds - 1 {
            newest / HOT_SPAN * HOT_SPAN
        } else {
            newest + 10 - self.below(recent.min(newest + 10))
        }
    }

    fn person(&mut self) -> u64 {
        self.pick(self.number / 50, 4, 1000)
    }

    fn letters(&mut self, count: usize) -> String {
        static POOL: LazyLock<String> = LazyLock::new(|| {
            (0..8192).map(|i| (b'a' + (hash(hash(i)) % 26) as u8) as char).collect()
        });
        POOL[self.below(4096) as usize..][..count].to_owned()
    }
}

pub fn person(number: u64) -> Person {
    let (mut dice, date_time) = Dice::new(number);
    let first = dice.among(&["Ada", "Bashir", "Chen", "Dolores", "Emeka", "Freya", "Goran"]);
    let last = dice.among(&["Abernathy", "Ito", "Kowalski", "Okonkwo-Lindqvist", "Silva"]);
    let home = dice.below(6) as usize;
    Person {
        id: number / 50,
        name: format!("{first} {last}"),
        email_address: dice.letters(8) + "@example.com",
        credit_card: (1_000_000_000_000_000 + dice.below(1 << 47)).to_string(),
        city: ["Phoenix", "Sacramento", "Boise", "Portland", "Seattle", "Cheyenne"][home].into(),
        state: ["AZ", "CA", "ID", "OR", "WA", "WY"][home].into(),
        date_time,
        extra: dice.letters(120),
    }
}

pub fn auction(number: u64) -> Auction {
    let (mut dice, date_time) = Dice::new(number);
    let (seller, category, reserve) = (dice.person(), 10 + dice.below(5), 100 + dice.below(10_000));
    Auction {
        id: number / 50 * 3 + number % 50 - 1,
        initial_bid: 1 + dice.below(reserve),
        expires: date_time + 1 + dice.below(2 * (OPEN_AUCTIONS * 50 / 3 / EVENTS_PER_MS)),
        item_name: dice.letters(20),
        description: dice.letters(100),
        extra: dice.letters(320),
        reserve,
        date_time,
        seller,
        category,
    }
}

pub fn bid(number: u64) -> Bid {
    let (mut dice, date_time) = Dice::new(number);
    let (auction, bidder) = (dice.pick(number / 50 * 3 + 2, 2, OPEN_AUCTIONS), dice.person());
    let least = 100 * 10u64.pow(dice.below(6) as u32);
    let price = least + dice.below(9 * least);
    let [a, b, c] = [(); 3].map(|()| dice.letters(4));
    let mut url = format!("https://example.com/{a}/{b}/{c}/item.htm?query=1");
    let drawn = dice.below(20_000);
    let channel = if drawn >= 10_000 {
        ["Apple", "Google", "Facebook", "Baidu"][drawn as usize % 4].to_owned()
    } else {
        if drawn % 10 != 0 {
            url = format!("{url}&channel_id={drawn}");
        }
        format!("channel-{drawn}")
    };
    Bid { auction, bidder, price, channel, url, date_time, extra: dice.letters(60) }
}
