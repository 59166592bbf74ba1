import io
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from tdoffline import learn
from tdoffline.core.errors import DataError
from tdoffline.data import lines, values
from tdoffline.data.sources import open_table
from tests.data.forms import LOG, Q, q_of

CLEAN = LOG.write_csv()
HEADER = "state,action,reward,next_state,terminated\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, name="log.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


def savetxt():
    file = io.StringIO()
    np.savetxt(file, LOG.cast(float).to_numpy(), delimiter=",", header=HEADER.strip())
    return file.getvalue()


SAVED = {
    "old Mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "a last line of blanks": CLEAN + " \t",
    "spaces after commas": CLEAN.replace(",", ", "),
    "spaces in the rows only": HEADER + CLEAN.removeprefix(HEADER).replace(",", ", "),
    "aligned": "\n".join(",".join(f"{c:<11}" for c in row.split(",")) for row in CLEAN.split()),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,,\n  \n , , , , \n"),
    "a title that names roles": 'State, action and "reward\n' + CLEAN,
    "Excel's hint": "sep=|\n" + CLEAN.replace(",", "|"),
    "a separator ends each line": CLEAN.replace("\n", ",\n"),
    "words": CLEAN.replace("true", "Yes").replace("false", "NO"),
    "savetxt": savetxt(),
}


@pytest.mark.parametrize("how", SAVED)
def test_as_saved_and_typed(how, saved):
    assert q_of(saved(SAVED[how])) == Q


def ending_in(labels):
    return HEADER + "".join(f"{label},0,1,,true\n" for label in labels)


@pytest.mark.parametrize(
    "late", ["1", "1.00", "2.5", "1.10", "01.0", "x"], ids=lambda late: f"1.0 and {late}"
)
def test_a_late_label_keeps_all_labels_as_they_were(late, saved):
    assert set(q_of(saved(ending_in(["1.0"] * 3000 + [late])))) == {("1.0", 0), (late, 0)}


@pytest.mark.parametrize("labels", [["True", "TRUE"], ["True", "maybe"], [" a", "b", "c "]])
def test_labels_stay_as_they_were(labels, saved):
    text = ending_in(labels).replace("state,action", "state, action")
    assert {state for state, _ in q_of(saved(text))} == set(labels)


def test_a_file_of_whole_floats_still_meets_one_with_fractions(saved):
    files = [saved(HEADER + "1.0,0,1,2.0,false\n"), saved(ending_in(["2.0", "2.5"]), "b.csv")]
    assert q_of(files) == {("1.0", 0): 1.5, ("2.0", 0): 1, ("2.5", 0): 1}


def test_whole_floats_in_chosen_columns(saved):
    log = saved("x,y,action,reward,next_x,next_y\n1,0.5,0,1,2.0,0.5\n2,0.5,0,1,,\n")
    assert q_of(log, columns={"state": "x,y"}) == {((1, "0.5"), 0): 1.5, ((2, "0.5"), 0): 1}


@pytest.mark.parametrize(
    "twins", [("a", "a "), ("a b", "a\xa0b"), ("1", "1.0"), ("100000", "1e+05")], ids=ascii
)
def test_labels_that_look_alike_are_pointed_out_wherever_they_stand(twins, saved):
    model = learn(saved(ending_in([twins[0]] * 3000 + [twins[1], "007", "7"])))
    assert model.states == 4
    assert model.notes[0].startswith("{!a} and {!a} are read as two labels".format(*twins))
    assert "two labels" not in str(learn(saved(ending_in([twins[1], "007", "7"]))).notes)


@pytest.mark.parametrize("gap", ["", "NA", "None", "NULL"])
def test_gaps_and_a_line_of_spaces_do_not_keep_whole_floats_apart(gap, saved):
    text = f"s,a,r,sp\n0,0,1,1.0\n  \n1,0,4,{gap}\n"
    assert q_of(saved(text)) == {(0, 0): 3, (1, 0): 4}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,0,1,5,0,false", r"row 5 \(line 6\) has more fields"),
        ("1,0,,0,false", r"row 5 \(line 6\), column 'reward'.*missing"),
        (",,,,false", r"row 5 \(line 6\).*missing"),
        ('1,0,"1,234",0,false', "decimal or group thousands"),
        ('1,5" disk,1,0,false', "line 6, has a stray or unclosed quote"),
        ("1,0,1,0,perhaps", "'perhaps' is not a flag"),
    ],
)
def test_a_bad_row_is_named(row, message, saved):
    with pytest.raises(DataError, match=rf"log\.csv.*{message}"):
        learn(saved(f"{CLEAN}{row}\n1,0,1,0,false\n"))


@pytest.mark.parametrize("cell", ["1,200.5", "1.200,5", "1\xa0200,5", "1'200.5", "1200,500"])
@pytest.mark.parametrize("separator", ",;")
def test_thousands_that_cannot_be_mistaken(cell, separator, saved):
    text = HEADER.replace(",", separator) + separator.join(["0", "0", f'"{cell}"', "", "true"])
    assert q_of(saved(text)) == {(0, 0): 1200.5}


def test_a_point_between_semicolons_needs_another_cell_to_settle_it(saved):
    text = HEADER.replace(",", ";") + "0;0;1.200;;true\n"
    assert q_of(saved(text + "1;0;0.5;;true\n"))[0, 0] == 1.2
    with pytest.raises(DataError, match="decimal or group"):
        learn(saved(text))


def test_the_longest_line(saved):
    def with_line(length):
        return saved(
            HEADER.strip()
            + ",note\n"
            + "0,0,1,,true,\n" * 200
            + "0,0,1,,true,".ljust(length, "x")
            + "\n"
        )

    assert learn(with_line(lines.LONGEST)).rows == 201
    with pytest.raises(DataError, match="line 202, is longer than the limit of 4 MiB"):
        learn(with_line(lines.LONGEST + 1))


def moments(saved, cells):
    table = open_table(saved(pl.DataFrame({"state": 0, "time": cells}).write_csv()))
    return np.concatenate([values.moments(batch, "time") for batch in table.batches(["time"])])


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y/%m/%d %H:%M+00:00",
        "%d/%m/%Y %H:%M",
        "%d.%m.%Y %H:%M:%S",
        "%m/%d/%Y %I:%M %p",
        "%m/%d/%y %H:%M",
        "%d-%b-%Y %H:%M",
        "%B %d, %Y %H:%M",
    ],
)
def test_times_in_the_order_that_the_column_settles(spelling, saved):
    times = [datetime(2024, 1, 2, 0, 5), datetime(2024, 2, 1, 12, 30), datetime(2024, 2, 13, 23)]
    expected = [(time - datetime(1970, 1, 1)) / timedelta(microseconds=1) for time in times]
    assert moments(saved, [time.strftime(spelling) for time in times]).tolist() == expected


def test_a_later_batch_settles_the_order(saved, monkeypatch):
    monkeypatch.setattr("tdoffline.data.table._MOST_ROWS", 2)
    days = moments(saved, ["01/02/2024", "02/02/2024", "13/02/2024"]) / 86400e6
    assert np.diff(days).tolist() == [1, 11]


def test_zones_count(saved):
    assert np.ptp(moments(saved, ["2024-02-01T12:00:00+01:30", "2024-02-01 05:30-0500"])) == 0


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], "row 2.*which is the day"),
        (["13/01/2024", "01/13/2024"], "not all in one order"),
        (["2024-01-01", "2024-02-30"], "row 2.*cannot tell what time"),
        (["10:30", "11:30"], "row 1.*cannot tell what time"),
    ],
)
def test_unclear_times_are_refused(cells, message, saved):
    with pytest.raises(DataError, match=message):
        moments(saved, cells)
