"""The plots and the HTML page."""

import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import catmc
from catmc import evaluation, theory
from catmc.evaluation import views
from catmc.links import CumulativeLogit

NAMES = ["<script>x()</script>", "$5 or $\\frac{", "年齢", "العمر", '"><img src=x>', "{{7*7}}\x07"]
LABELS = np.array(["</svg>", "_a&amp;", "$b$"])


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.drawn = set(), "", []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            kind, _, content = dict(attributes)["src"].partition(",")
            assert kind == "data:image/svg+xml;base64"
            picture = ElementTree.fromstring(base64.b64decode(content))
            self.drawn.append({text.text for text in picture.iterfind(".//{*}text")})

    def handle_data(self, text):
        self.text += text


@pytest.fixture(scope="module")
def result():
    """Two traits with three columns each, the third reversed, and a column of noise."""
    rng = np.random.default_rng(0)
    traits = np.repeat(rng.normal(size=(900, 2)), 3, axis=1) * [1, 1, -1, 1, 1, -1]
    codes = np.digitize(traits + 0.5 * rng.normal(size=traits.shape), [-0.5, 0.5])
    table = pd.DataFrame(LABELS[codes], columns=NAMES).assign(coin=rng.choice(["h", "t"], 900))
    return catmc.evaluate(table.mask(rng.random(table.shape) < 0.15), holdout=0.3, n_jobs=1)


def axes():
    return Figure().subplots()


@pytest.mark.filterwarnings("error::UserWarning")
def test_labels_stay_text_in_the_page_and_its_pictures(result, tmp_path):
    result.report(tmp_path / "report.html", title="<i>wave 1</i>")
    page = Page(tmp_path / "report.html")
    assert not page.tags & {"script", "i", "svg", "link", "a"}
    assert len(page.drawn) == 10
    for name in [*NAMES[:5], "{{7*7}}", "<i>wave 1</i>", "missing at random"]:
        assert name in page.text
    assert "coin" in page.text.partition("cannot be predicted")[2][:200]
    _, accuracy, _, distributions, links, *_ = page.drawn
    assert set(NAMES[:5]) <= accuracy
    assert set(LABELS) <= distributions & links & page.drawn[8]
    assert set(NAMES[:5]) <= page.drawn[6]
    assert "2 factors explain" in page.text and "not a trace of imputation chains" in page.text


def test_no_label_that_few_rows_gave_is_shown(tmp_path):
    rng = np.random.default_rng(1)
    codes = np.digitize(rng.normal(size=(200, 1)) + 0.5 * rng.normal(size=(200, 6)), [0])
    table = pd.DataFrame(np.array(["no", "yes"], object)[codes]).add_prefix("q")
    table.iloc[:4] = "Jane Doe"  # in 24 cells, but only four rows
    table.iloc[4:9] = "maybe"
    table.iloc[9:30, 0] = None
    result = catmc.evaluate(table, folds=2, method=catmc.Completer(quick=True, n_jobs=1))
    result.report(tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    drawn = " ".join(filter(None, set().union(*page.drawn)))
    assert "Jane" not in page.text + drawn
    assert "maybe" in drawn and "(withheld 1)" in drawn
    assert "(withheld 1)" in page.text


def test_the_pictures_of_factors_show_their_numbers(result):
    found = result.completer.factors()
    (image,) = evaluation.plot_loadings(found, axes()).images
    assert sorted(image.get_array().tolist()) == sorted(found.loadings.tolist())
    odd = np.arange(900) % 2
    _, second, *_ = evaluation.plot_scores(found, axes(), factors=(2, 1), by=odd).lines
    np.testing.assert_array_equal(second.get_xydata(), found.scores[1::2, ::-1])
    curves = evaluation.plot_category_curves(found, "年齢", axes()).lines
    np.testing.assert_allclose(sum(curve.get_ydata() for curve in curves), 1)


def test_the_map_groups_related_columns(result):
    (line,) = evaluation.plot_column_map(result, axes()).lines
    points = line.get_xydata()
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    assert max(distances[:3, :3].max(), distances[3:, 3:].max()) < distances[:3, 3:].min()


def test_the_link_of_a_column_of_noise_is_flat(result):
    noise, signal = (evaluation.plot_link(result, c, axes()).lines[0] for c in ("coin", "年齢"))
    assert np.ptp(noise.get_ydata()) < 0.3 < np.ptp(signal.get_ydata())


def test_the_bars_are_the_shares_of_the_real_fills(result):
    observed, filled, _ = evaluation.plot_distribution(result, "年齢", axes()).containers
    fills = result.completer.fills(result.data)
    codes = fills.categories[fills.columns == 2]
    np.testing.assert_allclose(filled.datavalues, np.bincount(codes, minlength=3) / len(codes))
    assert observed.datavalues.sum() == pytest.approx(1)
    with pytest.raises(catmc.InputError, match="not one of the columns"):
        evaluation.plot_link(result, "age", axes())


def test_the_pattern_of_holes_keeps_each_columns_share(result):
    shares = views.hole_pattern(result).mean(axis=0)
    np.testing.assert_allclose(shares, result.data.holes.mean(axis=0), atol=0.01)


def test_long_data_with_many_columns(tmp_path):
    truth = theory.simulate((300, 90), 2, CumulativeLogit([-2, 0, 2]), 9000, bound=5)
    result = catmc.evaluate(truth.observations(), holdout=0.2, top=5, n_jobs=1)
    result.report(tmp_path / "report.html")
    text = Page(tmp_path / "report.html").text
    assert "true category" in text and "NDCG@5" in text
    lowest, *_, highest = evaluation.plot_link(result, 0, axes()).lines
    assert lowest.get_ydata()[0] > 0.5 > lowest.get_ydata()[-1]
    assert highest.get_ydata()[0] < 0.5 < highest.get_ydata()[-1]


def test_a_tiny_table_with_no_holes(tmp_path):
    table = pd.DataFrame({"a": list("xyxyxyxy"), "b": list("uuuuuuuv")})
    catmc.evaluate(table, folds=2, n_jobs=1).report(tmp_path / "report.html")
    text = Page(tmp_path / "report.html").text
    assert "nothing to fill" in text and "too few to tell" in text
