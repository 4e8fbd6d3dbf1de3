"""The papers' experiments. Each module has a `DESCRIPTION`, and `sections(results)` to report."""

PAPERS = {
    "mountain-car": "holler.experiments.papers.mountain_car",
    "maze": "holler.experiments.papers.maze",
    "baby-toy": "holler.experiments.papers.baby_toy",
}
