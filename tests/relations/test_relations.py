"""Relations are found where they hold, and every filled or drawn row keeps them."""

import made
import numpy as np
import pandas as pd
import pytest
from untied import untied_table

import catmc
from catmc import Completer, InputError
from catmc.schema import read_table
from catmc.schema.relations import describe_relations, with_relations

ROWS = 600
FILMS = ["Alba", "Brume", "Cirrus", "Dune", "Ember"]


def people(seed=0):
    rng = np.random.default_rng(seed)
    table = made.survey(ROWS, 6, seed)
    trait = table.q0 - 3
    table["q1_reversed"] = 6 - table.q1
    table["total"] = table.q0 + table.q2 + (6 - table.q4)
    table["age"] = (45 + 6 * trait + rng.normal(0, 12, ROWS)).round().clip(18, 90)
    table["age_band"] = np.array(["18-29", "30-49", "50+"])[
        np.searchsorted([30, 50], table.age, "right")
    ]
    table["age_squared"] = table.age**2
    table["pay"] = np.exp(3 + 0.2 * trait + rng.normal(0, 0.5, ROWS)).round(2)
    table["log_pay"] = np.log(table.pay).round(6)
    region = (table.q3 + rng.integers(0, 2, ROWS)) % 4
    for code, name in enumerate(["north", "east", "south", "west"]):
        table[f"region_{name}"] = (region == code) * 1
    for place, films in enumerate(np.argsort(rng.random((ROWS, 5)) + np.arange(5) / 9).T):
        table[f"choice {place + 1}"] = np.array(FILMS)[films]
    table["household"] = 1 + rng.poisson(2, ROWS)
    table["children"] = rng.binomial(table.household - 1, 0.6)
    table["smokes"] = np.where(trait + rng.normal(0, 2, ROWS) > 1, "Yes", "No")
    table["cigarettes"] = rng.integers(1, 41, ROWS).astype(float)
    table["brand"] = rng.choice(["light", "strong", "rolled"], ROWS)
    table.loc[table.smokes == "No", ["cigarettes", "brand"]] = None
    return table


def impossible(table):
    """The rules that some row breaks."""
    band = np.array(["18-29", "30-49", "50+"])[np.searchsorted([30, 50], table.age, "right")]
    rules = {
        "reversed": table.q1_reversed == 6 - table.q1,
        "total": table.total == table.q0 + table.q2 + 6 - table.q4,
        "band": table.age_band == band,
        "square": table.age_squared == table.age**2,
        "log": np.isclose(table.log_pay, np.log(table.pay), atol=1e-5),
        "one-hot": table.filter(like="region_").sum(axis=1) == 1,
        "ranking": table.filter(like="choice").nunique(axis=1) == 5,
        "bound": table.children < table.household,
        "gate": (table.smokes == "Yes") == table.cigarettes.notna(),
        "gate of categories": (table.smokes == "Yes") == table.brand.notna(),
    }
    return [name for name, holds in rules.items() if not holds.all()]


def found_in(table, schema=None):
    return describe_relations(with_relations(read_table(table, schema)))


WHOLE = people()
HOLED = made.holed(WHOLE, 0.15)


@pytest.fixture(scope="module")
def model():
    return Completer(n_jobs=1).fit(HOLED)


def test_each_kind_is_found_and_nothing_else():
    assert not impossible(WHOLE)
    assert sorted(found_in(HOLED)) == [
        "age_band is a band of age, cut at 30, 50",
        "age_squared = age^2",
        "children is less than household",
        "choice 1, choice 2, choice 3, choice 4 and choice 5 are a ranking, "
        "in which nothing occurs twice",
        "exactly one of region_north, region_east, region_south and region_west is on",
        "log_pay = log(pay)",
        "q1_reversed is q1 reversed",
        "smokes decides who is asked brand and cigarettes",
        "total = q0 + q2 + 6 - q4",
    ]


@pytest.mark.parametrize("options", [{}, {"quick": True}, {"method": "convex"}, {"rule": "median"}])
def test_fills_keep_every_relation(options):
    filled = catmc.complete(HOLED, n_jobs=1, **options)
    assert not impossible(filled)
    pd.testing.assert_frame_equal(filled.where(HOLED.notna()), HOLED, check_dtype=False)


def test_what_the_observed_cells_determine_is_exact(model):
    filled, known = model.transform(HOLED), HOLED.notna()
    for column, given in [
        ("q0", ["total", "q2", "q4"]),
        ("age", ["age_squared"]),
        ("pay", ["log_pay"]),
        ("q1", ["q1_reversed"]),
        ("smokes", ["cigarettes"]),
    ]:
        rows = np.flatnonzero(~known[column] & known[given].all(axis=1))
        assert len(rows) > 10
        assert filled[column][rows].tolist() == WHOLE[column][rows].tolist()
        cells = rows, [column] * len(rows)
        if column in ("age", "pay"):
            np.testing.assert_allclose(model.predict_interval(*cells).T, [WHOLE[column][rows]] * 2)
        else:
            assert made.chances_of(model, *cells, WHOLE[column][rows]).min() > 0.98


def test_blank_follow_ups_tell_their_gate(model):
    rows = HOLED.smokes.isna()
    assert (model.transform(HOLED).smokes == WHOLE.smokes)[rows].mean() > 0.95


@pytest.mark.parametrize("rows", [True, False])
def test_a_saved_model_keeps_them_for_new_rows(model, rows, tmp_path):
    model.save(tmp_path / "model", rows=rows)
    new = made.holed(people(seed=1)[:80], 0.3).set_axis(range(1000, 1080))
    assert not impossible(catmc.load(tmp_path / "model").transform(new))


def test_the_observations_are_the_tables_own(model):
    own = read_table(HOLED, model.schema_).observations
    np.testing.assert_array_equal(model.observations_.cells.codes(), own.cells.codes())


def test_a_follow_up_stays_blank_if_its_gate_does(model):
    filled = model.transform(HOLED, mask=HOLED.isna().assign(smokes=False))
    unknown = HOLED[["smokes", "cigarettes", "brand"]].isna().all(axis=1)
    assert filled.cigarettes[unknown].isna().all()
    assert filled.cigarettes[HOLED.smokes == "Yes"].notna().all()


def test_entry_errors_stay_and_are_listed_first():
    table = HOLED.copy()
    rows = table.dropna(subset=["total", "q0", "q2", "q4"]).index[:2]
    table.loc[rows, "total"] += [3, -2]
    assert f"total = q0 + q2 + 6 - q4, except in 2 rows ({rows[0] + 1}, {rows[1] + 1})" in found_in(
        table
    )
    model = Completer(quick=True).fit(table)
    assert model.transform(table).total[rows].equals(table.total[rows])
    first = model.surprises(3, folds=2).to_pandas()
    assert (first.row[:2].tolist(), first.column[:2].tolist()) == (rows.tolist(), ["total"] * 2)


def test_derived_columns_cost_nothing():
    whole = made.survey(500, 8)
    table = made.holed(whole)
    more = table.assign(
        total=table.q0 + table.q2 + table.q4,
        q9=6 - table.q1,
        top=(table.q3 > 3).mask(table.q3.isna()),
    )
    losses = [made.loss_on_holes(Completer().fit(one), table, whole) for one in (table, more)]
    assert losses[1] < 1.01 * losses[0]


def test_a_person_keeps_their_own_value(tmp_path):
    rng = np.random.default_rng(0)
    person = np.arange(240) // 4
    whole = made.survey(240, 4).assign(
        person=person, hand=rng.choice(["left", "right"], 60)[person]
    )
    whole["height"] = rng.normal(170, 9, 60).round(1)[person]
    table = made.holed(whole, 0.3).assign(person=person)
    table.loc[table.person < 5, ["hand", "height"]] = None
    model = Completer().fit(table, groups="person")
    filled = model.transform(table)
    assert (filled.groupby("person")[["hand", "height"]].nunique() == 1).all(axis=None)
    told = table.hand.notna().groupby(person).transform("any")
    assert filled.hand[told].equals(whole.hand[told])
    later = whole[told].assign(hand=None).set_axis(range(1000, 1000 + told.sum()))
    assert model.transform(later).hand.tolist() == whole.hand[told].tolist()


def test_a_schema_declares_them_and_switches_them_off():
    table = HOLED.iloc[:60, :8]
    schema = {
        "columns": {"total": {"formula": "sum(q0, q2) + (6 - `q4`)"}},
        "relations": [{"kind": "recode", "column": "q1_reversed", "of": "q1"}],
        "find_relations": False,
    }
    assert {"q1_reversed is q1 reversed", "total = sum(q0, q2) + (6 - `q4`)"} <= set(
        found_in(table, schema)
    )
    off = {
        "columns": {"total": {"formula": ""}},
        "relations": [{"columns": ["children", "household"], "off": True}],
    }
    assert not [one for one in found_in(HOLED, off) if "total" in one or "children" in one]


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"total": {"formula": "__import__('os').getcwd()"}}, "columns.total.formula is"),
        ({"total": {"formula": "q0.real"}}, "columns.total.formula is"),
        ({"total": {"formula": "q0 + qq2"}}, "Did you mean 'q2'"),
        ({"total": {"formula": "(" * 400 + "q0" + ")" * 400}}, "columns.total.formula is"),
        ({"total": {"formula": "q0 + 1"}, "q0": {"formula": "total - 1"}}, "from itself"),
        ({"columns": {}, "relations": [{"kind": "onehot", "columns": ["q0", "q1"]}]}, "'one-hot'"),
        (
            {"columns": {}, "relations": [{"kind": "one-hot", "columns": ["q0", "q1"]}]},
            "two categories",
        ),
        ({"columns": {}, "relations": [{"kind": "at-most", "column": "q0"}]}, "`column` and `of`"),
        ({"columns": {}, "relations": [{"kind": "constant", "column": "q0"}]}, "groups"),
    ],
)
def test_mistakes_in_a_schema_are_named(schema, message):
    with pytest.raises(InputError, match=message):
        Completer().fit(HOLED, schema=schema)


def test_none_is_found_in_tables_that_have_none():
    found = {}
    for seed in range(200):
        table, grouped = untied_table(seed)
        if names := found_in(table, {"columns": {}, "groups": "person_id" if grouped else False}):
            found[seed] = names
    assert not found


def harder_tables():
    rng, items = np.random.default_rng(1), made.survey(400, 9, 3)
    few, total = items.iloc[:, :3], items.sum(axis=1)
    ranks = pd.DataFrame(
        1 + np.argsort(rng.random((400, 6)) + np.arange(6) / 8).argsort()
    ).add_prefix("film ")
    yield few.join(ranks), lambda t: t.filter(like="film").nunique(axis=1) == 6
    yield (
        items.assign(average=(items.iloc[:, :7].mean(axis=1)).round(2)),
        lambda t: (t.average - t.iloc[:, :7].mean(axis=1)).abs() < 0.0051,
    )
    yield (
        items.assign(total=total, high=np.where(total >= 30, "yes", "no")),
        lambda t: (t.total == t.iloc[:, :9].sum(axis=1)) & ((t.total >= 30) == (t.high == "yes")),
    )
    parts = {"a": items.iloc[:, :4].sum(axis=1), "b": items.iloc[:, 4:].sum(axis=1)}
    yield (
        items.assign(**parts, both=total),
        lambda t: (t.a == t.iloc[:, :4].sum(axis=1)) & (t.both == t.a + t.b),
    )
    costs = pd.DataFrame(
        np.exp(rng.normal(7, 1, (400, 3))).round(2), columns=["rent", "food", "rest"]
    )
    yield (
        costs.assign(spent=costs.sum(axis=1).round(2)),
        lambda t: np.isclose(t.spent, t.rent + t.food + t.rest) & (t.min(axis=1) > 0),
    )
    job = pd.Series(rng.choice(list("abcde"), 400, p=[0.4, 0.3, 0.15, 0.1, 0.05]), name="job")
    dummies = pd.get_dummies(job, prefix="job", dtype=int)
    yield few.join(dummies.iloc[:, 1:]), lambda t: t.filter(like="job_").sum(axis=1) <= 1
    yield (
        few.join([job, dummies]),
        lambda t: (pd.get_dummies(t.job, prefix="job") == t[dummies.columns]).all(axis=1),
    )
    ever = items.q0 > 3
    habit = {
        "smoked": (["current", "former"], "never"),
        "daily": (["1-9", "10-19", "20-29"], "none"),
    }
    yield (
        few.assign(
            **{k: np.where(ever, rng.choice(yes, 400), no) for k, (yes, no) in habit.items()}
        ),
        lambda t: (t.smoked == "never") == (t.daily == "none"),
    )
    body = pd.DataFrame({"cm": rng.normal(170, 9, 400), "kg": rng.normal(72, 11, 400)}).round(1)
    yield (
        body.assign(bmi=(body.kg / (body.cm / 100) ** 2).round(1)),
        lambda t: (t.bmi - t.kg / (t.cm / 100) ** 2).abs() <= 0.07,
    )
    order = pd.DataFrame(
        {"price": np.exp(rng.normal(3, 1, 400)).round(2), "quantity": rng.integers(1, 9, 400)}
    )
    yield (
        order.assign(due=(order.price * order.quantity).round(2)),
        lambda t: np.isclose(t.due, t.price * t.quantity),
    )


@pytest.mark.parametrize(("whole", "holds"), list(harder_tables()))
def test_harder_ties_are_kept(whole, holds):
    filled = catmc.complete(made.holed(whole, 0.15), quick=True, n_jobs=1)
    assert filled.notna().all(axis=None)
    assert holds(filled).all()


def test_scores_leave_out_gates_and_the_follow_ups_that_wait_on_them():
    rng = np.random.default_rng(0)
    table = made.survey(ROWS, 4, 0).assign(smokes=rng.choice(["Yes", "No"], ROWS))
    for name in "brand", "where":
        table[name] = pd.Series(rng.choice(list("abc"), ROWS)).where(table.smokes == "Yes")
    table = table.mask((rng.random(table.shape) < 0.15) & table.columns.isin(["smokes", "q0"]))
    assert Completer().fit(table).held_out_.holes == table.q0.isna().sum()
    result = catmc.evaluate(table)
    assert "The scores leave out smokes" in str(result)
    assert [one.column for one in result.columns if one.model.cells] == ["q0"]
