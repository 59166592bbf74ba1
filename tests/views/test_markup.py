from xml.etree import ElementTree

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

import tdoffline
from tdoffline.views.markup import as_html, clipped
from tdoffline.views.text import plain, table


def rows_of(html):
    rows = ElementTree.fromstring(html).iter("tr")
    return [["".join(cell.itertext()) for cell in row] for row in rows]


def test_a_model_shows_its_headline_table_and_notes():
    markup = "<img src=x onerror=alert(1)>"
    log = pl.DataFrame({"s": [markup], "a": "[b]$x$", "r": 2.0, "sp": "end", "done": True})
    model = tdoffline.learn(log)
    html = model._repr_html_()
    assert rows_of(html) == [["state", "action", "value", "visits"], [markup, "[b]$x$", "2", "1"]]
    lines = ["".join(line.itertext()) for line in ElementTree.fromstring(html).iter("p")]
    assert lines[0] == model.description
    assert lines[-1] == f"Note: {model.notes[-1]}"


def test_a_grid_keeps_its_shape():
    rows = [row for row in rows_of(tdoffline.solve()._repr_html_()) if row]
    assert [len(row) for row in rows] == [5] * 10
    assert (rows[3][2], rows[8][2]) == ("○", "10.0")


def test_a_dataset_shows_its_first_rows():
    log = tdoffline.collect(steps=50)
    header, *rows = rows_of(log._repr_html_())
    assert header == log.to_polars().columns
    assert [int(row[header.index("state")]) for row in rows] == list(log.to_polars()["state"][:10])


@given(st.text(), st.text())
def test_any_text_stays_text(title, cell):
    assert rows_of(as_html(table([title], [[cell]]))) == [[plain(title).plain], [plain(cell).plain]]


@given(st.text())
def test_clipped_text_is_short_and_printable(text):
    shown = clipped(text, 8)
    assert len(shown) <= 8
    assert shown.isprintable()
    assert shown == text or len(text) > 8 or not text.isprintable()
