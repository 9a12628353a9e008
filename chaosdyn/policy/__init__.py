"""What users ask for: the schema of a policy, loading it, and matching its rules."""
