"""Lists against EASE, unseen ids, times and updates.

The cases are the splits' names, `unseen-` and a split's name, `time`, `updates` and `large`.
"""

from benchmarks.ratings import reference_split, timed_u1

OURS = "ours/serving.py"
# The lowest liked rating, and EASE's penalties for the liked cells and for clicks.
SETS = {
    "ml100k-u1": (4, 300, 300),
    "ml1m": (4, 300, 1000),
    "douban": (4, 100, 100),
    "filmtrust": (3.5, 300, 300),
}
UNSEEN = "rmse", "offsets_rmse", "log_loss", "histogram_log_loss", "mean_error", "coverage"


def run(bench):
    for name, (liked, *penalties) in SETS.items():
        wanted = bench.wants(name), bench.wants(f"unseen-{name}")
        if not any(wanted) or not (paths := reference_split(bench, name)):
            continue
        files = dict(zip(("train", "test"), paths, strict=True))
        if wanted[0]:
            results = [
                bench.run("EASE", "peers/ease.py", liked=liked, penalty=penalties[0], **files),
                bench.run("catmc", OURS, task="lists", liked=liked, **files),
                bench.run("EASE, clicks", "peers/ease.py", liked=0, penalty=penalties[1], **files),
                bench.run("catmc, clicks", OURS, task="lists", liked=0, clicks=1, **files),
            ]
            bench.show(f"{name}: lists for every user", results, ("ndcg", "one_list_ms", "rmse"))
        if wanted[1]:
            sides = "user", "item"
            results = [bench.run(side, OURS, task="unseen", side=side, **files) for side in sides]
            bench.show(f"{name}: a fifth of the ids unseen", results, UNSEEN)

    if bench.wants("time") or bench.wants("updates"):
        files = dict(zip(("train", "test"), timed_u1(bench), strict=True))
    if bench.wants("time"):
        bench.show(
            "ml100k-u1 with times", [bench.run("catmc", OURS, task="times", **files)], ["rmse"]
        )
    if bench.wants("updates"):
        orders = "random", "time"
        results = [bench.run(order, OURS, task="updates", order=order, **files) for order in orders]
        figures = "rmse", "fresh_rmse", "held_out_loss", "fresh_held_out_loss"
        bench.show("ml100k-u1: 20 updates from 5% of the cells", results, figures)
    if bench.wants("large"):
        results = [bench.run("catmc", OURS, task="large")]
        bench.show(
            "100,000 columns: learning to rank", results, ("cells", "ms_a_list", "in_own_genre")
        )
