"""Every workload with its sizes, and the systems that run it. The programs hold no sizes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

Settings = Mapping[str, int | str]
Knobs = Mapping[str, tuple[int | str, ...]]

# Inputs repeat after this many rounds: `period` in harness/data.hpp.
PERIOD = 100
THREADS = ("threads",)
PROCESSES = ("processes",)


@dataclass(frozen=True)
class Entrant:
    """A system's part in a workload."""

    system: str
    # Settings that the suite tries, keeping the fastest. The likeliest value comes first.
    knobs: Knobs = field(default_factory=dict)
    fixed: Settings = field(default_factory=dict)
    # A slow system runs one round in this many. Its rounds must still be whole periods.
    thinning: int = 1


@dataclass(frozen=True)
class Workload:
    name: str
    # What one operation is, and how many of them all workers do in a round.
    unit: str
    operations: Callable[[Mapping[str, int]], int]
    sizes: Mapping[str, int]
    peers: tuple[Entrant, ...]
    ours: Entrant = Entrant("millrace")
    modes: tuple[str, ...] = THREADS
    # The name that the programs know it by, where several workloads share their code.
    program: str = ""
    fixed: Settings = field(default_factory=dict)
    # The sizes that --scale multiplies.
    scaled: tuple[str, ...] = ()
    # Sizes that make the trial of a setting short, besides a fifth of the rounds.
    trial: Mapping[str, int] = field(default_factory=dict)
    # Between two parties, whatever --workers says.
    pair: bool = False
    # For an open loop: the offered load, as a share of the system's own peak.
    load: float = 0
    # The suffix of the file of sales that it reads.
    reads: str = ""

    def entrants(self) -> tuple[Entrant, ...]:
        return (self.ours, *self.peers)

    def sized(self, workers: int, scale: int, quick: bool) -> dict[str, int]:
        sizes = {**self.sizes, "workers": 2 if self.pair else workers}
        for key in self.scaled:
            sizes[key] *= scale
        if self.scaled:
            sizes["rounds"] = max(1, sizes["rounds"] // scale)
        return self.shortened(sizes) if quick else sizes

    def shortened(self, sizes: Mapping[str, int]) -> dict[str, int]:
        return {**sizes, "rounds": max(1, sizes["rounds"] // 5), **self.trial}


def per_round(_: Mapping[str, int]) -> int:
    return 1


def per_record(sizes: Mapping[str, int]) -> int:
    return sizes["records"] * sizes["workers"]


FLOOR = Entrant("floor")
PLAIN = Entrant("millrace-O2")
SINGLE_THREAD = Entrant("single-thread")
BATCHES: Knobs = {"batch": (4096, 1024, 16384, 1 << 20)}
OURS_BATCHED = Entrant("millrace", {"batch": (4096, 1024, 16384)})
TIMELY = Entrant("timely", fixed={"batch": 1})
TIMELY_BATCHED = Entrant("timely", BATCHES)
TBB = Entrant("tbb", {"batch": (4096, 16384, 65536)})

EXCHANGE = Workload(
    "exchange",
    "record",
    per_record,
    {"records": 100_000, "warmup": 50, "rounds": 500},
    (TIMELY_BATCHED, FLOOR),
    OURS_BATCHED,
    modes=THREADS + PROCESSES,
    scaled=("records",),
)
ROUNDTRIP = Workload(
    "roundtrip",
    "round trip",
    per_round,
    {"bytes": 64, "warmup": 10_000, "rounds": 200_000},
    (
        Entrant("iceoryx2", fixed={"depth": 1}),
        Entrant("mpi"),
        Entrant("socket", thinning=10),
        FLOOR,
    ),
    modes=PROCESSES,
    program="roundtrip",
    fixed={"wait": "spin"},
    pair=True,
)
STREAM = Workload(
    "stream",
    "message",
    per_round,
    {"bytes": 64, "warmup": 20_000, "rounds": 2_000_000},
    (
        Entrant("iceoryx2", {"depth": (256, 16, 4096)}),
        Entrant("mpi"),
        Entrant("socket", {"wait": ("spin", "sleep")}, thinning=10),
        FLOOR,
    ),
    modes=PROCESSES,
    program="stream",
    fixed={"wait": "spin"},
    pair=True,
)
LATENCY = replace(
    EXCHANGE,
    unit="median wait",
    peers=(TIMELY_BATCHED,),
    modes=THREADS,
    program="latency",
    scaled=(),
)
CSV = Workload(
    "csv",
    "row",
    lambda sizes: sizes["rows"],
    {"rows": 4_000_000, "keys": 1_000, "warmup": 1, "rounds": 3},
    (Entrant("duckdb"),),
    program="table",
    scaled=("rows",),
    reads="csv",
)
PYTHON_HOP = Workload(
    "python-hop",
    "record",
    lambda sizes: sizes["records"],
    {"records": 65_536, "warmup": 200, "rounds": 2_000},
    (Entrant("arrow-ipc"),),
    modes=PROCESSES,
    program="python-hop",
    fixed={"layout": "columns"},
    pair=True,
)
GRAPH = {"nodes": 1_000_000, "edges": 10_000_000}

RELATIONAL = tuple(
    Workload(
        f"{job}-{size}",
        "row",
        lambda sizes: sizes["rows"],
        {"rows": 30_000_000, "keys": keys, "warmup": 1, "rounds": 2},
        (PLAIN, Entrant("duckdb")),
        program="relational",
        fixed={"job": job},
        scaled=("rows",),
    )
    for job, size, keys in (
        ("sum", "1k", 1_000),
        ("sum", "1m", 1_000_000),
        ("sum", "10m", 10_000_000),
        ("join", "1k", 1_000),
        ("join", "3m", 3_000_000),
    )
)
NEXMARK = tuple(
    Workload(
        f"nexmark-q{query}",
        "event",
        lambda sizes: sizes["events"],
        {"events": 40_000, "warmup": 0, "rounds": 50},
        (PLAIN, Entrant("dbsp")),
        program="nexmark",
        fixed={"query": query},
    )
    for query in (3, 4, 5, 7, 8, 9, 17, 19)
)

WORKLOADS = (
    *RELATIONAL,
    *NEXMARK,
    EXCHANGE,
    Workload(
        "epoch",
        "epoch",
        per_round,
        {"records": 1, "warmup": 2_000, "rounds": 100_000},
        (replace(TIMELY, thinning=10), FLOOR),
        Entrant("millrace", fixed={"batch": 1}),
        modes=THREADS + PROCESSES,
    ),
    replace(
        EXCHANGE,
        name="two-hops",
        sizes={"records": 100_000, "warmup": 30, "rounds": 300},
        peers=(TIMELY_BATCHED,),
        modes=THREADS,
    ),
    Workload(
        "loop",
        "hop",
        lambda sizes: per_record(sizes) * sizes["laps"],
        {"records": 100_000, "laps": 100, "warmup": 1, "rounds": 5},
        (TIMELY_BATCHED,),
        OURS_BATCHED,
        scaled=("records",),
    ),
    Workload(
        "windows",
        "record",
        per_record,
        {"records": 100_000, "width": 10, "keys": 100, "warmup": 2, "rounds": 20},
        (TIMELY_BATCHED,),
        scaled=("records",),
    ),
    Workload("barrier", "round", per_round, {"warmup": 2_000, "rounds": 100_000}, (TIMELY, FLOOR)),
    Workload(
        "chain",
        "record",
        per_record,
        {"records": 100_000, "warmup": 30, "rounds": 300},
        (
            replace(OURS_BATCHED, system=PLAIN.system),
            replace(TIMELY_BATCHED, fixed={"maps": "fused"}),
            Entrant("timely-in-place", BATCHES, {"maps": "in-place"}),
            TBB,
            SINGLE_THREAD,
            FLOOR,
        ),
        OURS_BATCHED,
        scaled=("records",),
    ),
    Workload(
        "wordcount",
        "word",
        per_record,
        {"records": 250_000, "keys": 100_000, "warmup": 4, "rounds": 20},
        (PLAIN, TIMELY_BATCHED, Entrant("timely-columnar", BATCHES), TBB, SINGLE_THREAD, FLOOR),
        modes=THREADS + PROCESSES,
        scaled=("records", "keys"),
    ),
    Workload(
        "idle-graph",
        "round",
        per_round,
        {"dataflows": 100, "operators": 1_000, "warmup": 200, "rounds": 200},
        (TIMELY,),
        Entrant("millrace", fixed={"batch": 1}),
        scaled=("operators",),
        trial={"dataflows": 10, "warmup": 20},
    ),
    Workload(
        "open-times",
        "time",
        lambda sizes: sizes["times"],
        {"times": 2_000, "warmup": 2, "rounds": 10},
        (TIMELY,),
        scaled=("times",),
        trial={"times": 1_000},
    ),
    Workload(
        "bfs",
        "edge",
        lambda sizes: sizes["edges"],
        {**GRAPH, "warmup": 2, "rounds": 10},
        (TIMELY, SINGLE_THREAD, FLOOR),
        scaled=tuple(GRAPH),
        trial=GRAPH,
    ),
    Workload(
        "pagerank",
        "edge",
        lambda sizes: sizes["edges"],
        {**GRAPH, "warmup": 3, "rounds": 15},
        (Entrant("timely", {"batch": (1 << 30, 65536, 8192)}), SINGLE_THREAD, FLOOR),
        Entrant("millrace", {"batch": (16384, 4096, 1 << 30)}),
        scaled=tuple(GRAPH),
        trial=GRAPH,
    ),
    Workload(
        "queue",
        "record",
        lambda sizes: sizes["bytes"] // 8,
        {"bytes": 2048, "warmup": 10_000, "rounds": 500_000},
        (Entrant("moodycamel", {"blocks": ("large", "small")}), FLOOR),
        pair=True,
    ),
    CSV,
    replace(CSV, name="json", sizes={**CSV.sizes, "rows": 2_000_000}, reads="json"),
    PYTHON_HOP,
    replace(PYTHON_HOP, name="python-hop-rows", fixed={"layout": "rows"}),
    ROUNDTRIP,
    replace(
        ROUNDTRIP,
        name="roundtrip-sleeping",
        sizes={"bytes": 64, "warmup": 500, "rounds": 5_000},
        peers=(ROUNDTRIP.peers[0], Entrant("socket"), FLOOR),
        fixed={"wait": "sleep"},
    ),
    replace(
        ROUNDTRIP,
        name="roundtrip-4m",
        sizes={"bytes": 4 << 20, "warmup": 40_000, "rounds": 200_000},
        peers=(
            ROUNDTRIP.peers[0],
            Entrant("mpi", thinning=400),
            Entrant("socket", thinning=400),
            FLOOR,
        ),
    ),
    STREAM,
    replace(
        STREAM,
        name="stream-64k",
        sizes={"bytes": 64 << 10, "warmup": 2_000, "rounds": 50_000},
        peers=(Entrant("iceoryx2", {"depth": (16, 4, 64)}), *STREAM.peers[1:]),
    ),
    replace(LATENCY, name="latency-50", load=0.5),
    replace(LATENCY, name="latency-90", load=0.9),
)

# Names that stand for several workloads.
GROUPS = {
    "relational": tuple(workload.name for workload in RELATIONAL),
    "nexmark": tuple(workload.name for workload in NEXMARK),
    "roundtrip": ("roundtrip", "roundtrip-sleeping"),
    "stream": ("stream", "stream-64k"),
    "latency": ("latency-50", "latency-90"),
}
