"""Real nodes and real clients under faults. docs/testing.md describes a run."""
