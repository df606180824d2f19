import pytest

from nodbot.tools.attachments import flattened

PICTURES = {"img/a b.png": b"1", "img/图.png": b"2", "x/c.png": b"3", "y/C.png": b"4"}


@pytest.mark.parametrize(
    ("link", "mended"),
    [
        ("![a](../img/图.png) ![b](../x/c.png)", "![a](图.png) ![b](x_c.png)"),
        ('![](../img/a%20b.png "Title")', '![](a%20b.png "Title")'),
        ("![](<../img/a b.png>)", "![](<a%20b.png>)"),
        ("[1]: ./../y/C.png\r\n", "[1]: y_C.png\r\n"),
        ("<img src='../x/c.png'> [me](./r.md#top)", "<img src='x_c.png'> [me](r.md#top)"),
        ("[](https://a.test/x/c.png) [](x/c.png) ../x/c.png \udcff", None),
    ],
)
def test_links_follow_the_files_out_of_their_folders(link, mended):
    def raw(text):
        return text.encode(errors="surrogateescape")

    sent = flattened({"out/r.md": raw(link), "out/r.txt": raw(link), **PICTURES})
    assert list(sent) == ["r.md", "r.txt", "a b.png", "图.png", "x_c.png", "y_C.png"]
    assert (sent["r.md"], sent["r.txt"]) == (raw(mended or link), raw(link))


def test_no_file_takes_anothers_name():
    sent = flattened({"a/b": b"1", "b": b"2", "a_b": b"3"})
    assert sent == {"a_b": b"1", "b": b"2", "_a_b": b"3"}
