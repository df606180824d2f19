"""`python -m tests.bench.grouping FOLDER` prints the miner's accuracy on labelled logs.

The folder has pairs of NAME.log and NAME.labels, with one true id for each line of the log.
"""

import sys
from collections import Counter
from pathlib import Path
from statistics import mean

from nodbot.tools.logs.mining import Miner

TARGET = 0.90


def accuracy(truth, found):
    """The share of lines whose group is exactly their true group."""
    true_sizes, sizes = Counter(truth), Counter(found)
    pairs = Counter(zip(truth, found, strict=True))
    return sum(n for (a, b), n in pairs.items() if n == true_sizes[a] == sizes[b]) / len(truth)


def main(folder=""):
    scores = []
    for labels in sorted(Path(folder).glob("*.labels")):
        miner = Miner(labels=True)
        miner.feed(labels.stem, [labels.with_suffix(".log").read_bytes()])
        truth, found = labels.read_text("utf-8").splitlines(), list(miner.labels())
        scores.append(accuracy(truth, found))
        groups = f"{len(set(found))} templates, of {len(set(truth))} true ones"
        print(f"{labels.stem:<16}{scores[-1]:.3f}   {groups}")
    if not scores:
        sys.exit(__doc__)
    print(f"{'Mean':<16}{mean(scores):.3f}")
    return int(mean(scores) < TARGET)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:2]))
