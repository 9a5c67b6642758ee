# make bench chart   measures, and then redraws the chart of docs/performance.md from those results
.PHONY: chart
chart: $(filter bench,$(MAKECMDGOALS))
	python3 -B tests/bench/chart.py $(BUILD)/bench.json docs/performance.svg
