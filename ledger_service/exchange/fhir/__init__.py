"""FHIR R4 Consent, to and from statements."""
