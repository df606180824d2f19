"""How alike two findings are in what they say, in English or Chinese. No model is asked."""

import re
from dataclasses import dataclass

from nodbot.tools.findings import SEVERITIES, Finding

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_A-Za-z\u4e00-\u9fff]+")
_HAN = re.compile(r"[\u4e00-\u9fff]+")
_FILLER = re.compile(
    r"\b(?:an?|the|and|or|but|so|if|when|then|than|that|this|it|its|is|are|be|was|has|have|do|does"
    r"|can|could|may|might|will|would|should|of|in|on|at|to|by|for|from|with|into|as|via|not|no"
    r"|use[sd]?|instead|possible|potential|missing|wrong|incorrect|bug|issue|error|code|line)\b"
    r"|可能|导致|存在|问题|错误|应该|没有|缺少|风险|使用|进行|不是|[的了会在是时被未而和或把将]",
    re.I,
)
# The usual kinds of defect, which models name in words that have nothing in common.
_KINDS = {
    "zero": r"divi\w+ (?:\w+ )?by (?:zero|0)|zero.?divi|divisor|除以? ?[零0]|除数|分母",
    "null": r"\b(?:none|nil|undefined)\b|\bnull|nonetype|空指针|空值|判空",
    "empty": r"\bempty\b|为空|空(?:列表|数组|集合|字符串)",
    "bounds": r"off.by.one|out.of.(?:bounds|range)|index ?error|past the end|越界|差一|边界",
    "injection": r"inject|\bxss\b|sanitis|sanitiz|unescaped|parameteri[sz]|travers|注入|转义|穿越",
    "access": r"authori[sz]|authenticat|permission|privilege|access control|鉴权|权限|越权|认证",
    "race": r"\brace\b|concurren|thread.safe|atomic|deadlock|竞态|并发|线程安全|死锁",
    "leak": r"\bleak|(?:never|not|un) ?(?:closed|released|freed)|泄[漏露]|[未没]有?(?:关闭|释放)",
    "swallowed": r"swallow|silently|(?:error|exception)s? (?:is |are )?ignored|吞|忽略了?异常",
    "inverted": r"invert|revers|opposite|backwards|negat(?:ed|ion)|[写取相弄]反|颠倒",
    "overflow": r"overflow|underflow|溢出",
    "precision": r"round(?:ing|ed|s)\b|precision|truncat|floating|精度|舍入|取整|截断",
    "endless": r"infinite|forever|unbounded|time.?out|死循环|无限|超时",
    "secret": r"hard.?coded|credential|plain.?text|硬编码|明文|凭据",
}
_HOLES = {"injection", "access"}
_OF_THE_CODE = 1 / 3  # what a word counts for if it is in the line, as any defect there has it


@dataclass(frozen=True)
class Meaning:
    """Each word has a weight. `named` are the kinds of defect in the title, `kinds` anywhere."""

    title: dict[str, float]
    words: dict[str, float]
    named: set[str]
    kinds: set[str]

    @classmethod
    def of(cls, finding: Finding) -> "Meaning":
        code, whole = _stems(finding.quote), f"{finding.title}\n{finding.detail}"
        title, words = (
            {stem: _OF_THE_CODE if stem in code else 1 for stem in sorted(_stems(text))}
            for text in (finding.title, whole)
        )
        return cls(title, words, _kinds(finding.title), _kinds(whole))

    def likeness(self, other: "Meaning") -> float:
        """From 0 to 1: how much of either title the other finding says, or of a long text."""
        shares = [_share(self.title, other.words), _share(other.title, self.words)]
        if min(len(self.words), len(other.words)) >= 10:
            shares.append(min(_share(self.words, other.words), _share(other.words, self.words)))
        same_kind = bool(self.named & other.kinds or other.named & self.kinds)
        return (max(shares) + same_kind) / 2 if same_kind else max(shares)

    def differs(self, other: "Meaning") -> bool:
        """Whether each names a kind of defect, and they have none in common."""
        return bool(self.kinds and other.kinds) and not self.kinds & other.kinds


def graver(one: Finding, other: Finding) -> bool:
    """Whether `one` is another kind of defect, and either more severe or a security hole."""
    mine = Meaning.of(one)
    higher = SEVERITIES.index(one.severity) < SEVERITIES.index(other.severity)
    return bool(higher or mine.named & _HOLES) and mine.differs(Meaning.of(other))


def same_title(one: Finding, other: Finding) -> bool:
    """Whether it is, but for a word in four. This is how a model repeats itself."""
    return shared_words(one, other) >= 0.75


def shared_words(one: Finding, other: Finding) -> float:
    """From 0 to 1: the words that are in both titles, of those that are in either."""
    first, second = (set(re.findall(r"[a-z0-9_]+|\w", f.title.casefold())) for f in (one, other))
    return len(first & second) / len(first | second) if first | second else 1


def _stems(text: str) -> set[str]:
    """A word's first four letters; and, as Chinese has no spaces, each pair of its characters."""
    text = _FILLER.sub(" ", text)
    pairs = (run[at : at + 2] for run in _HAN.findall(text) for at in range(len(run) - 1))
    return {*(word.casefold()[:4] for word in _WORD.findall(text)), *pairs}


def _kinds(text: str) -> set[str]:
    return {kind for kind, pattern in _KINDS.items() if re.search(pattern, text, re.I)}


def _share(these: dict[str, float], those: dict[str, float]) -> float:
    found = sum(weight for word, weight in these.items() if word in those)
    return found / max(sum(these.values()), 1)
