"""Real nodes and real clients under faults. docs/internals/testing.md describes a run."""
