"""A merge request's review, put together from what was fetched and what was found."""

from dataclasses import dataclass, replace
from functools import cached_property

from nodbot.tools.findings import Finding
from nodbot.tools.reviews import reading
from nodbot.tools.reviews.fetching import Fetched
from nodbot.tools.reviews.ledger import Review
from nodbot.tools.reviews.posting import digest_of
from nodbot.tools.reviews.spots import digest

from . import verdicts
from .examining import Examined
from .results import Result, result


@dataclass(frozen=True)
class Draft:
    name: str
    fetched: Fetched
    examined: Examined

    @cached_property
    def review(self) -> Review:
        fetched, examined = self.fetched, self.examined
        findings = examined.tracked(fetched.earlier)
        caveats = verdicts.caveats(examined, [one.stated for one in findings])
        return Review(
            fetched.key, self.name, fetched.mr, findings, caveats, verdicts.public_gaps(examined)
        )

    @cached_property
    def findings(self) -> list[Finding]:
        return [one.stated for one in self.review.findings]

    @property
    def read(self) -> dict[str, str]:
        return reading.note(self.fetched.change, self.fetched.read, self.examined.reviewed)

    @property
    def content(self) -> str:
        """The same for two reviews if people who saw one have no need to see the other."""
        there = sorted(f.id for f in self.review.findings if not f.gone and f.state != "folded")
        return digest(ascii((reading.content(self.fetched.change), there, self.review.gaps)), 20)

    @property
    def empty(self) -> bool:
        change = self.fetched.change
        return change.complete and not (change.files or self.review.findings)

    @property
    def failed(self) -> bool:
        """Whether no review took place: the model read nothing, and no finding is open."""
        return self.examined.model_failed and not any(one.open for one in self.review.findings)

    @property
    def due(self) -> bool:
        """Whether there is something to post."""
        return not (self.empty or self.failed) and digest_of(self.review) != self.fetched.summary

    @property
    def result(self) -> Result:
        mr = self.fetched.mr
        found = result(self.examined, self.findings, self.name, mr.head)
        there = digest_of(self.review) == self.fetched.summary
        return replace(found, url=mr.url, note=self.fetched.note if there else None)
