"""Do two samples come from one distribution? python examples/two_sample_test.py [ROWS]

The test is by maximum mean discrepancy (MMD; Gretton and others, 2012). One product serves all the shuffles.
"""

import sys

import numpy as np

from gramsvm import gram_product

N_SHUFFLES = 99


def p_value(first, second, random):
    """The share of the shuffles that differ at least as much as the true split does."""
    pooled = np.vstack([first, second]).astype(np.float32)
    split = np.r_[np.full(len(first), 1 / len(first)), np.full(len(second), -1 / len(second))]
    splits = np.column_stack([split, *(random.permutation(split) for _ in range(N_SHUFFLES))])
    squared_mmd = np.sum(splits * gram_product(pooled, None, splits, gamma="scale"), axis=0)
    return np.mean(squared_mmd >= squared_mmd[0])


n_rows = int(sys.argv[1]) if len(sys.argv) > 1 else 80_000
random = np.random.default_rng(0)
shape = n_rows // 2, 5
normal = random.normal(size=shape)
alike = p_value(normal, random.normal(size=shape), random)
# These have the same mean and variance.
unlike = p_value(normal, random.laplace(scale=0.5**0.5, size=shape), random)

print(f"{n_rows:,} rows, whose matrix would take {8 * n_rows**2 / 1e9:.3g} GB")
print(f"Normal against normal: p = {alike:.2f}. Against Laplace: p = {unlike:.2f}")
assert unlike < 0.05
