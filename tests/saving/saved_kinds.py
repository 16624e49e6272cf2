"""One small fit of each kind, and all that a user can ask of one.

`PYTHONPATH=tests python -m saving.saved_kinds` adds the fixtures that are missing. A fixture stands for the
files that users hold: never rewrite one.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from pooling.holes import redrawn
from trials import four_trials, ipd_of

import metamob_bayes as mb

FIXTURES = Path(__file__).parent / "fixtures"
COLUMNS = ["x", "z", "group"]


def trials(seed=0):
    frame, rng = four_trials(seed, tau1=0.3), np.random.default_rng(seed)
    return frame.assign(
        sick=(frame["y"] > 0.5).astype(int),
        visits=rng.poisson(np.exp(frame["y"] / 4)),
        years=rng.uniform(0.5, 2, len(frame)),
        period=np.clip(np.ceil(3 - frame["y"]), 1, 4),
        died=rng.random(len(frame)) < 0.7,
    )


def new_people(holes):
    people = trials(1).iloc[::67].round(2).reset_index(drop=True)
    if holes:
        people.loc[0, "x"], people.loc[1, "group"], people.loc[2, ["x", "z"]] = np.nan, None, np.nan
    return people


def plain(**roles):
    return ipd_of(trials(), **roles)


def imputed(**roles):
    return redrawn(trials(), COLUMNS, m=3, **roles)


def _brief_posterior(fit):
    return mb.posterior(fit, chains=2, draws=50)


KINDS = {
    "mixed": lambda: mb.mixed_model(plain(), ["group"], ["x"], splines=["x"], within_trial=True),
    "effect-binary": lambda: mb.effect_model(plain(outcome="sick"), COLUMNS),
    "effect-lasso": lambda: mb.effect_model(plain(), COLUMNS, "lasso", steps=10),
    "mixed-count": lambda: mb.mixed_model(plain(outcome="visits", exposure="years"), moderators=["x"]),
    "mixed-survival": lambda: mb.mixed_model(
        plain(outcome="period", event="died"), ["z"], ["x"], link="cloglog"
    ),
    "update-pooled": lambda: mb.effect_model(imputed(), ["x", "group"], interim=["z"], within_trial=True),
    "risk-binary-pooled": lambda: mb.risk_model(imputed(outcome="sick"), COLUMNS),
    "tree": lambda: mb.metamob(ipd_of(trials().eval("y = y + 3 * (group == 'b') * (x < 0)")), COLUMNS),
    "tree-pooled": lambda: mb.metamob(imputed(), COLUMNS),
    "forest": lambda: mb.forest(plain(), COLUMNS, trees=4),
    "forest-pooled": lambda: mb.forest(imputed(), COLUMNS, trees=2),
    "screened-tree": lambda: mb.screened_tree(plain(), COLUMNS, trees=4),
    "posterior-tree": lambda: _brief_posterior(KINDS["tree"]()),
    "posterior-pooled": lambda: _brief_posterior(mb.mixed_model(imputed(), ["group"], ["x"])),
}


def predictions(fit):
    """Every kind of prediction, as lists by name."""
    model = getattr(fit, "fit", fit)
    people, found = new_people(holes=model.imputations is not None), {}
    for target in ("population", "trial", "new-trial"):
        found[f"outcome, {target}"] = fit.predict(people, target=target)
        for scale in ("link", "standardized", "difference", *["ratio"] * bool(fit.ratio_name)):
            found[f"{scale}, {target}"] = fit.predict_effect(people, scale=scale, target=target)
        for name in ("effect_intervals", "prob_benefit", *["predict_survival"] * bool(model.horizon)):
            if hasattr(fit, name):
                better = {"better": "lower"} if name == "prob_benefit" else {}
                found[f"{name}, {target}"] = getattr(fit, name)(people, target=target, **better)
    for name in ("apply", "membership", "risk_score"):
        if hasattr(fit, name):
            found[name] = getattr(fit, name)(people)
    return {name: np.asarray(values).tolist() for name, values in found.items()}


def results(fit, names):
    """Attributes by name, or the words in which they are refused."""
    found = {}
    for name in names:
        try:
            found[name] = getattr(fit, name)
        except mb.InputError as error:
            found[name] = str(error)
    return found


def as_json(value):
    if isinstance(value, pd.DataFrame | pd.Series):
        return json.loads(value.head(50).to_json(orient="split", double_precision=12))
    return json.loads(json.dumps(value, default=vars))


def stored_names(loaded):
    """A prior comes back as text."""
    return [name for name in loaded._stored if name != "interactions"]


def assert_same(loaded, original, path):
    assert isinstance(loaded, type(original))
    assert repr(loaded) == repr(original)
    assert predictions(loaded) == predictions(original)
    names = stored_names(loaded)
    for one, other in zip(*(results(fit, names).values() for fit in (loaded, original)), strict=True):
        if isinstance(other, pd.DataFrame):
            pd.testing.assert_frame_equal(one, other, check_exact=True)
        elif isinstance(other, pd.Series):
            pd.testing.assert_series_equal(one, other, check_exact=True)
        else:
            assert one == other
    again = path.with_name("again-" + path.name)
    mb.save(loaded, again)
    assert again.read_bytes() == path.read_bytes()


if __name__ == "__main__":
    FIXTURES.mkdir(exist_ok=True)
    for kind in sys.argv[1:] or KINDS:
        if not (file := FIXTURES / f"{kind}.metamob").exists():
            fitted = KINDS[kind]()
            mb.save(fitted, file)
            assert_same(mb.load(file), fitted, file)
            file.with_name("again-" + file.name).unlink()
            found = results(fitted, stored_names(mb.load(file)))
            expected = {
                "summary": repr(fitted),
                "predictions": predictions(fitted),
                "results": {name: as_json(value) for name, value in found.items() if name != "draws"},
            }
            file.with_suffix(".json").write_text(json.dumps(expected) + "\n", encoding="utf-8")
