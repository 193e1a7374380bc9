"""The README's chart shows the figures that the manual gives."""

from gpu.support import benchmark_module


def test_the_chart_is_current():
    chart = benchmark_module("chart")
    drawn = chart.svg((chart.DOCS / "speed.md").read_text("utf-8"))
    assert (chart.DOCS / "images/speed.svg").read_text("utf-8") == drawn, "run python benchmarks/chart.py"
