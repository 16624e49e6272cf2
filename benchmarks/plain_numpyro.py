"""The posterior's model written out in NumPyro with nothing integrated or whitened, as an oracle for it."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from numpyro import distributions as dist
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS

FLAT = dist.ImproperUniform(dist.constraints.real, (), ())


def plain_draws(
    frame, covariates, *, family="gaussian", moderated=False, random_baseline=False, draws=1000, **options
):
    """Draws named as a posterior's. Survival comes as binomial rows with a column "period", and counts with "offset".

    The options are `interactions` ("laplace" or "horseshoe"), `by_trial`, and `tau1`, a distribution in the
    outcome's units.
    """
    trial, treat, y = (
        pd.factorize(frame["trial"], sort=True)[0],
        frame["treat"].to_numpy(),
        frame["y"].to_numpy(),
    )
    people = frame[frame["period"] == 1] if "period" in frame else frame
    means, spreads = people[covariates].mean().to_numpy(), people[covariates].std(ddof=0).to_numpy()
    x, arm = (frame[covariates].to_numpy() - means) / spreads, treat - people["treat"].mean()
    stratum = frame.groupby([name for name in ("trial", "period") if name in frame]).ngroup().to_numpy()
    offset, trials = np.asarray(frame.get("offset", 0.0)), trial.max() + 1
    level = y.mean()
    if family != "gaussian":
        level = np.log(y.sum() / (np.exp(offset).sum() if family == "poisson" else (1 - y).sum()))
    weak = FLAT if family == "gaussian" else dist.Normal(0, 2.5)

    def model():
        sigma = own_sigma = 1.0
        if family == "gaussian":
            log_sigma = numpyro.sample("log_sigma", FLAT.expand([trials if options.get("by_trial") else 1]))
            log_own = log_sigma[trial] if options.get("by_trial") else log_sigma
            sigma, own_sigma = numpyro.deterministic("sigma", jnp.exp(log_own.mean())), jnp.exp(log_own)
            numpyro.factor("like_each_other", dist.Normal(log_own.mean(), 2.5).log_prob(log_sigma).sum())
        tau1 = numpyro.sample("tau1", options.get("tau1") or dist.HalfCauchy(0.5 * sigma))
        noise = numpyro.sample("noise", dist.Normal().expand([2, trials]))
        effect = numpyro.sample("average_effect", weak)
        eta = (
            arm * effect
            + treat * tau1 * noise[1, trial]
            + x @ numpyro.sample("slopes", weak.expand([len(covariates)]))
        )
        if moderated:
            interactions = _interactions(options.get("interactions"), weak, sigma, x, arm)
            eta += arm * (x @ numpyro.deterministic("interactions", interactions))
        if random_baseline:
            tau0 = numpyro.sample("tau0", dist.HalfCauchy(sigma))
            rho = numpyro.deterministic("rho", 2 * numpyro.sample("half_rho", dist.Beta(2, 2)) - 1)
            eta += (
                numpyro.sample("level", weak)
                + tau0 * (rho * noise[1] + jnp.sqrt(1 - rho**2) * noise[0])[trial]
            )
        else:
            centre = jax.ops.segment_sum(eta, stratum, stratum.max() + 1) / np.bincount(stratum)
            eta += (numpyro.sample("levels", weak.expand([stratum.max() + 1])) - centre)[stratum]
        eta += level + offset
        outcome = {
            "gaussian": lambda: dist.Normal(eta, own_sigma),
            "binomial": lambda: dist.Bernoulli(logits=eta),
        }
        numpyro.sample("y", outcome.get(family, lambda: dist.Poisson(jnp.exp(eta)))(), obs=y)

    with jax.enable_x64(True):
        sampler = MCMC(
            NUTS(model, target_accept_prob=0.97), num_warmup=500, num_samples=draws, progress_bar=False
        )
        sampler.run(jax.random.key(0))
        found = {name: np.asarray(values) for name, values in sampler.get_samples().items()}
    named = {
        name: found[name] for name in ("average_effect", "tau0", "tau1", "rho", "sigma") if name in found
    }
    products = found.get("interactions", 0 * found["slopes"])
    main = found["slopes"] - people["treat"].mean() * products
    for position, name in enumerate(covariates):
        named[f"coefficient[{name}]"] = main[:, position] / spreads[position]
        if moderated:
            named[f"coefficient[treatment:{name}]"] = products[:, position] / spreads[position]
    return pd.DataFrame(named)


def _interactions(kind, weak, sigma, x, arm):
    count = x.shape[1]
    if kind is None:
        return numpyro.sample("raw", weak.expand([count]))
    if kind == "laplace":
        return (
            sigma
            * numpyro.sample("overall", dist.HalfCauchy(0.1))
            * numpyro.sample("raw", dist.Laplace().expand([count]))
        )
    overall = (
        0.2
        / 0.8
        / np.sqrt(((arm[:, None] * x) ** 2).sum(0).mean())
        * numpyro.sample("overall", dist.HalfCauchy(1))
    )
    own, slab = (
        overall * numpyro.sample("own", dist.HalfCauchy(1).expand([count])),
        numpyro.sample("slab", dist.InverseGamma(2, 2)),
    )
    return (
        sigma
        * jnp.sqrt(slab * own**2 / (slab + own**2))
        * numpyro.sample("raw", dist.Normal().expand([count]))
    )


def disagreement(post, plain, levels=(0.05, 0.5, 0.95)):
    """For each quantile of ours: the share of the oracle's draws below it, less its level, in Monte Carlo SEs."""
    ours, gaps = post.draws, {}
    for name in plain:
        for level in levels:
            cut = ours[name].quantile(level)
            below = [(draws[name].to_numpy() <= cut).astype(float) for draws in (plain, ours)]
            variance = sum(level * (1 - level) / effective_sample_size(marks[None]) for marks in below)
            gaps[name, level] = (below[0].mean() - level) / np.sqrt(variance)
    return pd.Series(gaps)
