"""Bytes to text: what is assumed, what is said about it, and how `encoding` overrides it."""

import subprocess
import sys

import pytest

from floorline.errors import DataError
from floorline.formats.text import check_encoding, decode
from floorline.model.settings import Misfit
from floorline.project.columns import Layout
from floorline.project.gold import load_cases


@pytest.mark.parametrize(
    "text",
    [
        "Søren, José, crème, Müller",
        "La Škoda a été très chère",
        "Simões, Björn, José",
        "El pedido nº 7 llegó, 2ª vez, 5 µg",
        "Það er nýr reikningur á leiðinni",
        "Tellimus jõudis kätte, šokolaad puudub",
        "Perché la città è più cara? € 5",
    ],
)
def test_western_text_is_read_whatever_languages_it_mixes(text):
    assert decode(text.encode("cp1252")).text == text


@pytest.mark.parametrize(
    ("codec", "name"), [("cp1252", "Windows-1252"), ("mac_roman", "Mac Roman")]
)
def test_the_note_gives_the_encoding_and_a_word_as_it_was_read(codec, name):
    content = "id,input\r\n1,plain\r\n2,une crème brûlée déjà payée\r\n".encode(codec)
    (note,) = decode(content, file="a.csv").notes
    assert (note.code, note.level, note.file, note.line) == ("assumed-encoding", "note", "a.csv", 3)
    assert name in note.message
    assert '"crème"' in note.message


def test_a_file_is_not_judged_by_its_start():
    decoded = decode(b"1,plain\n" * 50_000 + "2,café\n".encode("cp1252"))
    assert decoded.text.endswith("café\n")
    assert decoded.notes[0].line == 50_001


def test_a_file_that_mixes_encodings_shows_its_damaged_word():
    (note,) = decode("a,café\n".encode() + "b,café\n".encode("cp1252")).notes
    assert '"cafÃ©"' in note.message or '"caf√©"' in note.message


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("encoding", [None, "gbk"])
def test_unicode_is_read_as_it_is_whatever_encoding_says(codec, encoding):
    decoded = decode("id,expected\r\na,是\r\n".encode(codec), encoding)
    assert (decoded.text, list(decoded.notes)) == ("id,expected\na,是\n", [])


@pytest.mark.parametrize("text", ["GIF89a is a format", "%PDF-1.4 or later", "# coding: cp1252\n"])
def test_utf8_is_text_whatever_it_starts_with(text):
    decoded = decode(text.encode())
    assert (decoded.text, list(decoded.notes)) == (text, [])


@pytest.mark.parametrize(
    ("codec", "text"),
    [("cp1251", "привет мир"), ("shift_jis", "テスト"), ("cp1250", "zła opłata"), ("gbk", "是")],
)
@pytest.mark.parametrize("name", ["a.csv", "folder"])
def test_another_code_page_gets_a_note_until_it_is_named(box, name, codec, text):
    box.write("a.csv", f"id,expected\na,{text}\n".encode(codec))
    box.write("folder/a.txt", text.encode(codec))
    assumed = load_cases(box / name, Layout(box / "."))
    assert [finding.code for finding in assumed.findings] == ["assumed-encoding"]
    named = load_cases(box / name, Layout(box / ".", encoding=codec))
    assert (named.cases[0].expected, named.findings) == (text, [])


@pytest.mark.parametrize("name", ["klingon", "base64", "undefined", "", "a\0"])
def test_a_name_that_is_no_text_encoding_is_refused(name):
    with pytest.raises(Misfit, match="no text encoding"):
        check_encoding(name)


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (b"a\nb\n\xca\n", "gbk"),
        (b"a\nb\ncaf\xe9\n", "utf-8"),
        ("a\nb\nc".encode("utf-16")[:-1], None),
    ],
)
def test_bytes_that_do_not_fit_are_refused_with_their_line(content, encoding):
    with pytest.raises(DataError) as raised:
        decode(content, encoding, "a.csv")
    assert (raised.value.code, raised.value.line) == ("unreadable-file", 3)


def test_utf8_does_not_wait_for_chardet_to_load():
    code = "import sys, floorline.formats.text as t; t.decode(b'\\xc3\\xa9'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "floorline.formats.text" in loaded
    assert "chardet" not in loaded
