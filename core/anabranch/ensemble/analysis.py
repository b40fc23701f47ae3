"""The ensemble analysis as a command and a job."""

import math
from functools import partial

from anabranch.analysis import Analysis, Estimate, Example, Inputs, Outcome, Progress
from anabranch.ensemble import plan
from anabranch.ensemble.examples import double_gyre, global_wind
from anabranch.ensemble.flow import READING_BYTES, Flow, find_fields
from anabranch.ensemble.options import EnsembleOptions
from anabranch.ensemble.releases import as_geojson, release_paths
from anabranch.ensemble.retracing import Tracer
from anabranch.ensemble.summary import caveats, summarise
from anabranch.ensemble.uncertainty import map_uncertainty, seeds_per_block

# Rough rates on one core. The progress bar corrects the estimate within seconds.
CELLS_A_SECOND, POINTS_A_SECOND, BYTES_A_SECOND = 15e9, 15e6, 300e6


def estimate(inputs: Inputs, options: EnsembleOptions) -> Estimate:
    fields = find_fields(inputs.data, inputs.selection)
    plan.check_members(fields)
    flow = Flow(fields, options.start, options.duration)
    seeds = math.prod(plan.choose_seeds(fields, options).shape)
    block = min(seeds, seeds_per_block(flow, options.points))
    pairs, points = math.comb(fields.members, 2), fields.members * options.points
    values = fields.members * flow.member_bytes
    passes = 1 if flow.held else 2 + math.ceil(seeds / block)
    return Estimate(
        seconds=1
        + seeds * (pairs * options.points**2 / CELLS_A_SECOND + points / POINTS_A_SECOND)
        + passes * values / BYTES_A_SECOND,
        memory=300e6
        + (values if flow.held else max(READING_BYTES, flow.member_bytes))
        + 12 * block * points
        + 300 * (seeds + pairs)
        + len(options.releases) * (60 * seeds + 200 * points),
        disk=40 * seeds + len(options.releases) * (12 * seeds + 150 * points) + 30e6,
        lower="Raise stride, lower points or duration, or choose a region or fewer members.",
    )


def run(inputs: Inputs, options: EnsembleOptions, progress: Progress) -> Outcome:
    fields = find_fields(inputs.data, inputs.selection)
    result, notes = map_uncertainty(fields, options, progress)
    files = {}
    if options.release:
        files = {"paths.nc": (paths := release_paths(result)), "paths.geojson": as_geojson(paths)}
    summary = summarise(result, notes, caveats(inputs.data)) | {"grid": str(fields.grid)}
    return Outcome(result, summary, files=files)


ANALYSIS = Analysis(
    options=EnsembleOptions,
    examples={
        "double-gyre": Example(
            "The double gyre with noise: 161 x 81 seeds, 20 members, t = 0 to 15.", double_gyre
        ),
        "double-gyre-paper": Example(
            "The double gyre at the paper's size: 401 x 201 seeds, 20 members, t = 0 to 30.",
            partial(double_gyre, columns=401, duration=30, interval=0.5),
            {"points": 301},
        ),
        "global-wind": Example(
            "Synthetic winds on the globe: 320 x 161 seeds, 10 members, three days.", global_wind
        ),
    },
    estimate=estimate,
    run=run,
    revisit=lambda inputs, result: Tracer(find_fields(inputs.data, inputs.selection), result),
)
