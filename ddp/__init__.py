"""Multi-label class-incremental learning with Dual-Decoupled Prompting."""
