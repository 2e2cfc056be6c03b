"""Attempts at a study: selecting the cohort, finishing, and keeping the evidence."""
