"""Measures e2bfs beside other ways to reach a sandbox. docs/performance.md has the method."""
