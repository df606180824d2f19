"""第一个工作流。在终端执行 `nodbot run hello`，或在聊天中对机器人说 `hello`。

它等你回答时，可以先停掉 nodbot，稍后再回答：运行会从原处继续。
"""

import shutil
from pathlib import Path

from nodbot import AskUser, Call, Flow, Say, workflow


def free_gigabytes() -> int:
    return shutil.disk_usage(Path.home()).free // 2**30


@workflow
def hello(name: str = "朋友") -> Flow[str]:
    """打个招呼，再问问要不要看看磁盘。"""
    yield from Say(f"你好，{name}。")
    if not (yield from AskUser("要看看磁盘还剩多少空间吗？")):
        return "那就下次吧。"
    # 读取外部世界的代码放进 Call，改变外部世界的代码放进 Effect。
    free = yield from Call(free_gigabytes)
    return f"还剩 {free} GB。"
