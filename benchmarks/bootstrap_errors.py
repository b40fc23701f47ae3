"""How often the bootstrap's 95% intervals hold the truth: `python -m benchmarks.bootstrap_errors`.

Each cell is the percentage for u, curl and circulation, over noise of 2% and of 8% of the flow's RMS.
"""

import numpy as np

from anabranch.fields import vector_field
from anabranch_connectors.fields import open_fields
from testbed import noisy_flows
from testbed.needs import real_data
from testbed.noisy_flows import NOISES, UNSEEN_NOISES, centres_covered, covered

LEVELS = {0.02: range(100, 105), 0.08: range(105, 110)}


def main() -> None:
    with open_fields([real_data("vector2d/BuiltInExample1.vti")]) as street:
        karman = np.stack([vector_field(street).read(name, float) for name in "uv"])
    flows = {"Vortex": noisy_flows.vortex(), "Karman street": karman}
    flows |= {"Cells": noisy_flows.cells(), "Jet": noisy_flows.jet()}

    def cell(flow: np.ndarray, kind: str, stated: bool = False) -> str:
        shares = [covered(flow, kind, level, seeds, stated) for level, seeds in LEVELS.items()]
        return ", ".join(f"{100 * share:.0f}" for share in np.mean(shares, axis=0))

    print("| Noise |", " | ".join(flows), "| Vortex, `--spread` | Its centre |\n" + "|---" * 7 + "|")
    for kind in NOISES | UNSEEN_NOISES:
        cells = [*(cell(flow, kind) for flow in flows.values()), cell(flows["Vortex"], kind, stated=True)]
        print(
            f"| {kind} |", " | ".join(cells), f"| {100 * centres_covered(kind, 0.08, range(100, 150)):.0f} |"
        )


if __name__ == "__main__":
    main()
