"""Patients, their numbers and their pseudonyms."""
