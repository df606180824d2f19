"""A generated service log, through the miner and through Drain3, each in a process of its own."""

import json
import os
import random
import subprocess
import sys
from datetime import UTC, datetime
from itertools import accumulate, islice
from pathlib import Path
from string import Formatter, ascii_letters, digits
from time import process_time
from typing import NamedTuple

SIZE = 200_000_000
PARTS = 5  # of a file, of which one is generated and the others are varied copies
RARE = 250  # messages, beside the twelve common ones
PREFIX = 100_000  # lines, for Drain3
NOUNS = ["order", "cart", "invoice", "coupon", "refund", "parcel", "account", "review", "stock"]
# How often, the level, and the message.
MESSAGES = [
    (20, "INFO", "{verb} {path} from {ip} answered {status} in {ms} ms, request {uuid}"),
    (10, "INFO", "User {name} signed in from {ip}:{port} with session {token}"),
    (10, "DEBUG", "Cache lookup key={noun}:{n} hit={flag} shard={small} took {ms}ms"),
    (8, "INFO", "Stored blob sha256:{hash} ({n} bytes) at {file}"),
    (8, "DEBUG", "Acquired connection 0x{hex} from pool, {small} idle and {small} busy"),
    (6, "INFO", "Published event {uuid} to topic {noun}.changed partition {small} offset {n}"),
    (5, "INFO", "Payment of {ms} EUR by {name} for order {n} was accepted in {city}"),
    (4, "INFO", "订单{n}已发货，收件人 {name}，耗时{ms}毫秒"),
    (3, "WARN", "Slow query on table '{noun}' took {ms} s, trace={hex}{hex}"),
    (2, "WARN", "Retrying call to {name}.internal.example.com, attempt {small} of 5"),
    (1, "ERROR", "Could not write {file}: No space left on device"),
    (0.3, "ERROR", "Request {uuid} failed\n{trace}"),
]
STEPS = ["Load", "Check", "Queue", "Archive", "Index", "Price", "Lock", "Copy"]
WORDS = """after batch before begin buffer channel client cluster commit config current daily disk
empty entry expired flush group handler header idle job leader lease limit local manager member
merge missing next node offline online owner page peer pending policy primary query quota range
ready region remote replica reply report route rule schema segment server shard snapshot socket
state sync target task update version volume watcher window worker zone"""
VALUES = ["{n}", "{small}", "{ms} ms", "{uuid}", "{file}", "{ip}", "id={hex}", "for {name}"]


def rare_messages(count):
    """Real logs have a long tail: the samples of Loghub have up to 341 templates in 2,000 lines."""
    rng = random.Random(1)
    for rank in range(count):
        words = rng.sample(WORDS.split(), rng.randint(4, 12))
        for value in rng.sample(VALUES, rng.randint(0, 3)):
            words.insert(rng.randint(2, len(words)), value)
        yield 8 / (rank + 10), rng.choice(["INFO", "INFO", "DEBUG", "WARN"]), " ".join(words)


def fields(rng):
    """What fills each blank of a message. Names come from 20,000 made-up words."""
    sounds = [c + v for c in "bdghklmnprstvz" for v in "aeiou"]
    names = ["".join(rng.choices(sounds, k=rng.randint(3, 4))) for _ in range(20_000)]
    pick, bits = rng.choice, rng.getrandbits

    def trace():
        noun = pick(NOUNS)
        frames = (
            f"\tat com.shop.{noun}.{step}Service.run({step}Service.java:{40 + len(step)})"
            for step in STEPS * 2
        )
        return "\n".join([f"java.lang.IllegalStateException: no {noun} {bits(20)}", *frames])

    return {
        "verb": lambda: pick(["GET", "GET", "GET", "POST", "DELETE"]),
        "path": lambda: f"/api/v2/{pick(NOUNS)}/{bits(20)}" + pick(["", "/items", "?full=1"]),
        "file": lambda: f"/srv/{pick(NOUNS)}/{pick(names)}/{bits(32):x}.{pick(['png', 'json'])}",
        "ip": lambda: f"10.{bits(8)}.{bits(8)}.{bits(8)}",
        "uuid": lambda: "-".join(f"{bits(4 * n):0{n}x}" for n in (8, 4, 4, 4, 12)),
        "token": lambda: "".join(rng.choices(ascii_letters + digits, k=22)),
        "hash": lambda: f"{bits(256):064x}",
        "hex": lambda: f"{bits(48):012x}",
        "status": lambda: pick([200, 200, 200, 201, 404]),
        "ms": lambda: f"{rng.expovariate(0.02):.2f}",
        "port": lambda: bits(16),
        "n": lambda: bits(rng.randint(4, 32)),
        "small": lambda: bits(4),
        "flag": lambda: pick(["true", "false"]),
        "noun": lambda: pick(NOUNS),
        "name": lambda: pick(names),
        "city": lambda: names[bits(7)].title(),
        "trace": trace,
    }


WITH_A_TAIL = [*MESSAGES, *rare_messages(RARE)]


def records(messages=WITH_A_TAIL):
    """Without end, about ten a second."""
    rng = random.Random(0)
    fill, at = fields(rng), 1_750_000_000.0
    weights = list(accumulate(weight for weight, _, _ in messages))
    kinds = [
        (
            level,
            NOUNS[i % 9],
            [(text, fill.get(name, str)) for text, name, *_ in Formatter().parse(m)],
        )
        for i, (_, level, m) in enumerate(messages)
    ]
    while True:
        for level, logger, parts in rng.choices(kinds, cum_weights=weights, k=1000):
            at += rng.expovariate(10)
            time = datetime.fromtimestamp(at, UTC).isoformat(" ", "milliseconds")[:23]
            thread = f"{rng.choice(['http', 'worker', 'timer'])}-{rng.getrandbits(5)}"
            message = "".join(f"{text}{value()}" for text, value in parts)
            yield f"{time} {level:<5} [{thread}] com.shop.{logger}.Service - {message}\n"


def write(path, messages=WITH_A_TAIL, size=SIZE):
    lines, part = records(messages), bytearray()
    while len(part) < size / PARTS:
        part += "".join(islice(lines, 1000)).encode()
    with path.open("wb") as file:
        for turn in range(PARTS):
            file.write(varied(part, turn).replace(b"\n2025-06", b"\n2025-%02d" % (6 - turn)))


def varied(text, turn):
    """Other names, ids and paths, wherever there was a z."""
    return text.replace(b"z", b"z" + ascii_letters[turn].encode()) if turn else text


def mine(path, times=1):
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as in the process that reads logs for the bot
    from nodbot.tools.logs.mining import Miner

    started, miner = process_time(), Miner()
    miner.feed("service.log", (block for turn in range(int(times)) for block in blocks(path, turn)))
    summary = miner.summary()
    return summary.lines, process_time() - started, summary.template_count


def blocks(path, turn):
    """Each further turn has another year."""
    with Path(path).open("rb") as file:
        while block := file.read(1 << 18):
            if turn:
                block = block.replace(b"\n2025-", b"\n%d-" % (2025 - turn))
            yield varied(block, turn)


def drain(path):
    from drain3 import TemplateMiner
    from drain3.template_miner_config import TemplateMinerConfig

    miner, started = TemplateMiner(config=TemplateMinerConfig()), process_time()
    with Path(path).open(encoding="utf-8") as file:
        for line in islice(file, PREFIX):
            miner.add_log_message(line.rstrip("\n"))
    return PREFIX, process_time() - started, len(miner.drain.clusters)


class Reading(NamedTuple):
    lines: int
    seconds: float
    templates: int
    memory: int

    @property
    def rate(self):
        return self.lines / self.seconds


def measure(reader, *arguments):
    command = [sys.executable, __file__, reader.__name__, *map(str, arguments)]
    return Reading(*json.loads(subprocess.run(command, capture_output=True, check=True).stdout))


def _peak_memory():
    if sys.platform == "linux":  # where getrusage would give the parent's peak, if that is higher
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


if __name__ == "__main__":
    print(json.dumps([*globals()[sys.argv[1]](*sys.argv[2:]), _peak_memory()]))
