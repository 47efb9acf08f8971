"""`catmc plan`."""

import json

import pytest

import catmc
from catmc import theory
from catmc.cli import main
from catmc.links import CumulativeProbit

DESIGN = "--shape 120x30 --rank 1 --rates 0.2,0.8 --repeats 1"


@pytest.fixture
def run(capsys):
    def run(options, *files):
        with pytest.raises(SystemExit) as stop:
            main(["plan", *map(str, files), *options.split(), "--threads", "1"])
        return stop.value.code, *capsys.readouterr()

    return run


def test_a_design_agrees_with_python(run):
    link = CumulativeProbit([-1, 0.5])
    plan = theory.plan((120, 30), 1, link, bound=2, rates=[0.2, 0.8], repeats=1, n_jobs=1)
    goal = (plan.points[0].log_loss + plan.points[1].log_loss) / 2
    options = f"--link probit --thresholds -1,0.5 --bound 2 --target-log-loss {goal} --json"
    found = json.loads(run(f"{DESIGN} {options}")[1])
    assert found["points"][1]["log_loss"] == pytest.approx(plan.points[1].log_loss)
    assert found["needed"]["cells"] == 1440


@pytest.mark.parametrize("link", ["logit", "multinomial", "mood"])
def test_each_link_has_defaults(run, link):
    code, out, _ = run(f"{DESIGN} --link {link} --levels 4")
    assert code == 0 and "4 categories" in out and "Theorem 1" in out


def test_a_pilot_file(run):
    code, out, _ = run("--rows 1000 --rates 0.6 --target-accuracy 0.99", catmc.datasets.HOUSE_VOTES)
    assert code == 0 and "a study of 1,000" in out and "not reached" in out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "--shape and --rank"),
        ("pilot.csv --rank 2", "takes the place"),
        ("--shape big --rank 2", "2000x40"),
        ("--shape 50x50 --rank 2 --rates half", "--rates is 'half'"),
        ("--shape 50x50 --rank 2 --target-accuracy 80", "a share"),
        ("--shape 50x50 --rank 2 --link mood --thresholds 0", "only --levels"),
        ("--shape 50x50 --rank 2 --levels 4 --thresholds 0", "2 categories, not 4"),
    ],
)
def test_bad_options_exit_2(run, options, message):
    code, out, err = run(options)
    assert (code, out) == (2, "") and message in err
