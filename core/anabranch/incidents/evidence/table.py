"""Every kind of evidence, in the order of its number in `state`."""

import numpy as np

from anabranch.incidents.evidence import (
    burst,
    gaps,
    jump,
    level,
    plateau,
    relation,
    rhythm,
    shift,
    stuck,
    unrest,
)

EVIDENCE = (
    jump.KIND,
    burst.KIND,
    shift.KIND,
    level.KIND,
    relation.KIND,
    rhythm.DAILY_KIND,
    rhythm.WEEKLY_KIND,
    unrest.KIND,
    stuck.KIND,
    gaps.KIND,
    plateau.KIND,
)
BY_NAME = {kind.name: kind for kind in EVIDENCE}

SPANS = np.array([kind.span for kind in EVIDENCE], np.float32)
RATES = 2 / (SPANS + 1)
WEIGHTS = np.array([kind.weight for kind in EVIDENCE], np.float32)
LIMITS = np.array([kind.limit for kind in EVIDENCE], np.float32)
GROWTHS = np.array([kind.growth for kind in EVIDENCE], np.float32)
LEAST_RECORDS = np.array([kind.least_record for kind in EVIDENCE], np.float32)
