"""What a site and its auditor must agree on, and nothing else."""
