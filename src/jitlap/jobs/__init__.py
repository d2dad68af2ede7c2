"""One folder for each job. docs/architecture.md says how to add one."""
