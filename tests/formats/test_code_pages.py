"""Latin code pages that share their bytes with Windows-1252."""

import pytest

from floorline.errors import DataError
from floorline.formats.text import as_utf8


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("1250", "Přijde mi špatná částka, děkuji"),
        ("1250", "Prečo ešte nemôžem zaplatiť"),
        ("1250", "Először a jelszót szeretném módosítani, sürgős"),
        ("1250", "Aş vrea să schimb parola şi să obţin factura"),
        ("1250", "Račun još nije plaćen, što ću učiniti"),
        ("1254", "Siparişim gelmedi, ödeme yapılmış görünüyor"),
        ("1254", "Kargo nerede kaldı, yardım"),
        ("1257", "Sąskaita už užsakymą dar neišrašyta"),
        ("1257", "Lūdzu, pārbaudiet šo rēķinu"),
    ],
)
def test_another_latin_code_page_is_refused_with_both_readings(page, text):
    with pytest.raises(DataError) as raised:
        as_utf8(f"id,input\n1,plain\n2,{text}\n".encode(f"cp{page}"), "a.csv")
    assert (raised.value.code, raised.value.line) == ("unreadable-file", 3)
    assert any(
        f'Windows-{page} ("{word.strip(",")}")' in str(raised.value) for word in text.split()
    )
    assert "or Windows-1252" in str(raised.value)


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
    assert as_utf8(text.encode("cp1252"), "a.csv").decode() == text
