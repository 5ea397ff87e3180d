"""The benchmark suite behind `./dev bench`. docs/performance.md describes its method."""
