import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tdoffline.core.model import Model
from tdoffline.views.report.digest import Digest
from tdoffline.views.report.tables import percent
from tdoffline.views.report.worth import Worth

SCHEMA = ["state", "action", "q", "visits", "probability"]
pairs = st.lists(st.tuples(st.integers(1, 9), st.integers(1, 9)), min_size=1, max_size=4)


def digest_of(rows):
    return Digest(Model(table=pl.DataFrame(rows, SCHEMA, orient="row"), algo="any", gamma=1.0))


@given(st.lists(pairs, min_size=1, max_size=6))
def test_departure_is_the_total_variation_from_the_logged_frequencies(states):
    rows, changed = [], []
    for state, actions in enumerate(states):
        visits, weight = map(sum, zip(*actions, strict=True))
        rows += [(state, a, 0.0, n, w / weight) for a, (n, w) in enumerate(actions)]
        distance = sum(abs(w / weight - n / visits) for n, w in actions) / 2
        changed.append(visits * distance * (distance >= 0.01))
    digest = digest_of(rows)
    assert digest.changed_share == pytest.approx(sum(changed) / sum(row[3] for row in rows))
    assert digest.departing == sum(count > 0 for count in changed)


def test_departures_name_the_action_that_gains_and_its_evidence():
    digest = digest_of(
        [
            ("same", "a", 0.0, 50, 1.0),
            ("little", "a", 0.0, 9, 0.7),
            ("little", "b", 0.0, 1, 0.3),
            ("much", "a", 0.0, 96, 0.0),
            ("much", "b", 0.0, 4, 1.0),
        ]
    )
    assert digest.departures(5).rows() == [
        ("much", "b", 1.0, 0.04, 4, "a", 96),
        ("little", "b", 0.3, 0.1, 1, "a", 2),
    ]
    assert digest.thin == 1


def test_a_share_is_not_rounded_to_all_or_nothing():
    assert list(map(percent, [0, 0.001, 0.5, 0.999, 1])) == ["0%", "<1%", "50%", ">99%", "100%"]


@pytest.mark.parametrize(
    ("reach", "words"), [((0.1, 0.3), "Better"), ((-0.1, 0.3), "Not shown"), ((-3, -1), "Worse")]
)
def test_the_verdict_follows_the_interval_of_the_gain(reach, words):
    assert Worth(gain=sum(reach) / 2, gain_interval=reach).verdict.startswith(words)
