//! Starts real control planes for the tests, the benchmarks and the demo.
