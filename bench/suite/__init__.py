"""The benchmark suite behind `./dev bench`. docs/benchmark.md describes its method."""
