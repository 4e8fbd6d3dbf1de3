"""Speed, as ratios to peers. Run ``python -m benchmarks [TOPIC...]`` in the checkout."""
